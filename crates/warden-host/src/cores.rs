use std::sync::{Mutex, PoisonError};

/// Applies `work` to each item in parallel, with up to one thread for each core. Blocks until it
/// can return all results, in the order of the items.
pub fn on_every_core<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(items.len());
    // Each result is written straight to its final place, so that a large result is in memory only
    // once.
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                for (item, result) in std::iter::from_fn(next) {
                    *result = Some(work(item));
                }
            });
        }
    });
    drop(queue);
    // Unlike `flatten`, `map_while` lets `collect` reuse the vector's memory.
    results.into_iter().map_while(|result| result).collect()
}
