/* Textbook algorithms, written plainly. */
#include "tests/bench/accuracy/kernel.h"

#include <complex.h>
#include <math.h>

static void sift_down(uint32_t *heap, size_t place, size_t count) {
    uint32_t value = heap[place];
    for (size_t child; (child = 2 * place + 1) < count; place = child) {
        if (child + 1 < count && heap[child + 1] > heap[child])
            child++;
        if (heap[child] <= value)
            break;
        heap[place] = heap[child];
    }
    heap[place] = value;
}

static uint64_t heap_sort(void) {
    enum { COUNT = 800000 };
    static uint32_t heap[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        heap[i] = next_random();
    for (size_t i = COUNT / 2; i--;)
        sift_down(heap, i, COUNT);
    for (size_t count = COUNT - 1; count; count--) {
        uint32_t largest = heap[0];
        heap[0] = heap[count];
        heap[count] = largest;
        sift_down(heap, 0, count);
    }
    return heap[COUNT / 2];
}

static uint64_t breadth_first(void) {
    enum { VERTICES = 1 << 19, DEGREE = 6 };
    static uint32_t edges[VERTICES][DEGREE], depths[VERTICES], queue[VERTICES];
    for (size_t i = 0; i < (size_t)VERTICES * DEGREE; i++)
        edges[i / DEGREE][i % DEGREE] = next_random() % VERTICES;
    uint64_t sum = 0;
    for (uint32_t root = 0; root < 6; root++) {
        memset(depths, 0, sizeof depths);
        queue[0] = root;
        depths[root] = 1;
        for (size_t head = 0, tail = 1; head < tail; head++) {
            for (int i = 0; i < DEGREE; i++) {
                uint32_t from = queue[head], to = edges[from][i];
                if (!depths[to]) {
                    sum += depths[to] = depths[from] + 1;
                    queue[tail++] = to;
                }
            }
        }
    }
    return sum;
}

static uint64_t sparse_product(void) {
    enum { ROWS = 200000, MOST_IN_ROW = 16 };
    static uint32_t starts[ROWS + 1], columns[ROWS * MOST_IN_ROW];
    static double weights[ROWS * MOST_IN_ROW], vectors[2][ROWS];
    for (uint32_t row = 0; row < ROWS; row++) {
        uint32_t length = 4 + next_random() % (MOST_IN_ROW - 4);
        starts[row + 1] = starts[row] + length;
        vectors[0][row] = row;
        for (uint32_t i = starts[row]; i < starts[row + 1]; i++) {
            columns[i] = next_random() % ROWS;
            weights[i] = 1.0 / length;
        }
    }
    for (int round = 0; round < 25; round++) {
        for (uint32_t row = 0; row < ROWS; row++) {
            double sum = 0;
            for (uint32_t i = starts[row]; i < starts[row + 1]; i++)
                sum += weights[i] * vectors[round % 2][columns[i]];
            vectors[1 - round % 2][row] = sum;
        }
    }
    return (uint64_t)vectors[0][7];
}

static uint64_t fourier(void) {
    enum { POINTS = 1 << 14 };
    static double complex points[POINTS], roots[POINTS / 2];
    for (int i = 0; i < POINTS / 2; i++)
        roots[i] = cexp(-2 * M_PI * I * i / POINTS);
    for (int round = 0; round < 400; round++) {
        for (int i = 0; i < POINTS; i++)
            points[i] = next_random() % 256;
        for (size_t half = POINTS / 2, step = 1; half; half /= 2, step *= 2) {
            for (size_t start = 0; start < POINTS; start += 2 * half) {
                for (size_t i = 0; i < half; i++) {
                    double complex a = points[start + i], b = points[start + i + half];
                    points[start + i] = a + b;
                    points[start + i + half] = (a - b) * roots[i * step];
                }
            }
        }
        forget(points);
    }
    return (uint64_t)cabs(points[1]);
}

static uint64_t mandelbrot(void) {
    enum { SIDE = 900, DEPTH = 200 };
    uint64_t steps = 0;
    for (int row = 0; row < SIDE; row++) {
        for (int column = 0; column < SIDE; column++) {
            double x = 0, y = 0, left = 3.0 * column / SIDE - 2, top = 3.0 * row / SIDE - 1.5;
            for (int depth = 0; depth < DEPTH && x * x + y * y < 4; depth++, steps++) {
                double next = x * x - y * y + left;
                y = 2 * x * y + top;
                x = next;
            }
        }
    }
    return steps;
}

static uint64_t search_tree(void) {
    struct tree {
        struct tree *left, *right;
        uint32_t key, count;
    } *root = NULL;
    uint64_t repeats = 0;
    for (int i = 0; i < 700000; i++) {
        uint32_t key = next_random() % 100000;
        struct tree **place = &root;
        while (*place && (*place)->key != key)
            place = key < (*place)->key ? &(*place)->left : &(*place)->right;
        if (!*place)
            *place = allocate(sizeof **place);
        (*place)->key = key;
        repeats += (*place)->count++;
    }
    return repeats;
}

static uint64_t eliminate(void) {
    enum { SIDE = 500 };
    static double matrix[SIDE][SIDE];
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < SIDE * SIDE; i++)
            matrix[i / SIDE][i % SIDE] = next_random() % 100 + (i % (SIDE + 1) ? 0 : 100 * SIDE);
        for (int pivot = 0; pivot < SIDE; pivot++) {
            for (int row = pivot + 1; row < SIDE; row++) {
                double factor = matrix[row][pivot] / matrix[pivot][pivot];
                for (int column = pivot; column < SIDE; column++)
                    matrix[row][column] -= factor * matrix[pivot][column];
            }
        }
    }
    return (uint64_t)matrix[SIDE - 1][SIDE - 1];
}

static uint64_t life(void) {
    enum { SIDE = 200 };
    static uint8_t boards[2][SIDE][SIDE];
    for (int i = 0; i < SIDE * SIDE; i++)
        boards[0][i / SIDE][i % SIDE] = next_random() % 3 == 0;
    uint64_t alive = 0;
    for (int round = 0; round < 500; round++) {
        uint8_t(*from)[SIDE] = boards[round % 2], (*to)[SIDE] = boards[1 - round % 2];
        for (int i = 1; i < SIDE - 1; i++) {
            for (int j = 1; j < SIDE - 1; j++) {
                int around = 0;
                for (int down = -1; down <= 1; down++)
                    for (int across = -1; across <= 1; across++)
                        around += from[i + down][j + across];
                alive += to[i][j] = around == 3 || (around == 4 && from[i][j]);
            }
        }
    }
    return alive;
}

int main(int argc, char **argv) {
    static const struct kernel kernels[] = {{"heap-sort", heap_sort},
                                            {"breadth-first", breadth_first},
                                            {"sparse-product", sparse_product},
                                            {"fourier", fourier},
                                            {"mandelbrot", mandelbrot},
                                            {"search-tree", search_tree},
                                            {"eliminate", eliminate},
                                            {"life", life},
                                            {0}};
    return run_named(kernels, argc, argv);
}
