// One iterator's fold is inlined within another's.
#[inline(always)]
fn total(rows: &[Vec<u64>]) -> u64 {
    rows.iter().fold(0, |sum, row| {
        sum ^ row.iter().fold(1, |a: u64, b| a.wrapping_mul(31) ^ b) // inner
    })
}

fn main() {
    let rows = std::hint::black_box(vec![(0..1000).collect::<Vec<u64>>(); 100]);
    std::hint::black_box(total(&rows));
}
