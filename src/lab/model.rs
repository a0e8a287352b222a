//! The rates that the lab's layouts would have with a perfect hash.

use statrs::distribution::{Discrete, Poisson};

/// (1 - e^(-kn/m))^k.
pub(super) fn classic(bits_per_key: f64, probes: u32) -> f64 {
    (-(-f64::from(probes) / bits_per_key).exp_m1()).powi(probes as i32)
}

/// The rate when a key sets `probes` independent bits in each of a block's `sections` of `width`
/// bits, averaged over the Poisson number of keys in the block.
///
/// The usual shortcut, the mean fill to the power k, is too low in a small block. So this follows
/// the chance that each number of a query's bits is still clear, as bits are set one at a time.
pub(super) fn blocked(bits_per_key: f64, sections: u32, width: u32, probes: u32) -> f64 {
    let load = f64::from(sections * width) / bits_per_key;
    let Ok(keys_in_block) = Poisson::new(load) else { return 0.0 };
    let share = |bits: usize| bits as f64 / f64::from(width);

    // In an empty block, as many are clear as the query has distinct bits.
    let mut clear = vec![0.0; probes as usize + 1];
    clear[0] = 1.0;
    for _ in 0..probes {
        for bits in (1..clear.len()).rev() {
            clear[bits] = clear[bits] * share(bits) + clear[bits - 1] * (1.0 - share(bits - 1));
        }
        clear[0] = 0.0;
    }

    let mut rate = 0.0;
    // Twelve deviations, and more at light loads, where the far tail is most of the sum.
    for keys in 0..(load + 12.0 * load.sqrt()) as u64 + 24 {
        rate += keys_in_block.pmf(keys) * clear[0].powi(sections as i32);
        for _ in 0..probes {
            for bits in 1..clear.len() {
                let hit = clear[bits] * share(bits);
                clear[bits] -= hit;
                clear[bits - 1] += hit;
            }
        }
    }
    rate
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Plan;

    #[test]
    fn eight_words_agree_with_the_model_of_the_engine() {
        for rate in [0.3, 1e-2, 1e-6] {
            let plan = Plan::for_blocks_per_key(1_000_000, rate, 1).unwrap();
            let ratio = blocked(plan.bits_per_key(), 8, 64, 1) / plan.expected_rate(1_000_000);
            assert!((ratio - 1.0).abs() < 1e-9, "{ratio} at {rate}");
        }
    }

    #[test]
    fn a_huge_block_is_a_classic_filter() {
        let ratio = blocked(10.0, 1, 1 << 16, 7) / classic(10.0, 7);
        assert!((1.0..1.005).contains(&ratio), "{ratio}");
    }
}
