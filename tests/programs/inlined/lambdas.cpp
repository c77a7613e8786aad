// Templates, lambdas and methods that are local to this file, and so have no linkage name in gcc.
#include <algorithm>
#include <numeric>
#include <vector>

namespace {
struct Mixer {
    unsigned long factor;
    unsigned long mix(unsigned long x) const {
        return (x ^ x >> 13) * factor;
    }
};
} // namespace

static unsigned long sum(const std::vector<unsigned long> &all, Mixer mixer) {
    auto first = all.begin(), last = all.end();
    return std::accumulate(first, last, 0UL, [&](auto a, auto b) { return a + mixer.mix(b); });
}

int main(int count, char **) {
    std::vector<unsigned long> all(5000);
    unsigned long state = count;
    std::generate(all.begin(), all.end(), [&] { return state = state * 6364136223846793005 + 1; });
    std::sort(all.begin(), all.end(), [](auto a, auto b) { return a % 1021 < b % 1021; });
    return sum(all, Mixer{state}) == 1;
}
