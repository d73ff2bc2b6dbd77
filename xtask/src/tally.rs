//! Counts tests from the output of `cargo test -- --show-output`.
//!
//! A test that cannot run prints `SKIPPED name: reason` and passes, or is ignored. Where a GPU is what it lacks, the
//! reason says "no GPU". Where PyTorch is, it says "torch is not installed".

use std::fmt;

#[derive(Default)]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    /// Each as `name: reason`.
    pub skipped: Vec<String>,
    /// The skips that count as failures.
    refused: Vec<String>,
    /// Whether the lines are those that passing tests printed.
    in_successes: bool,
    /// Whether the test whose output this is still counts as passed.
    counted_as_passed: bool,
    /// How many of this binary's passes were skips.
    hollow_passes: usize,
}

impl Tally {
    /// Takes a line, and says whether it is worth showing.
    pub fn read(&mut self, line: &str) -> bool {
        if line == "successes:" || line == "failures:" {
            self.in_successes = line == "successes:";
            self.counted_as_passed = false;
        } else if line.starts_with("---- ") {
            self.counted_as_passed = self.in_successes;
        } else if let Some(skip) = line.strip_prefix("SKIPPED ") {
            self.skipped.push(skip.to_owned());
            self.hollow_passes += usize::from(std::mem::take(&mut self.counted_as_passed));
        } else if let Some(result) = line.strip_prefix("test result: ") {
            let count = |of| result.split(';').find_map(|part| part.strip_suffix(of)?.rsplit(' ').next()?.parse().ok());
            self.passed += count(" passed").unwrap_or(0usize).saturating_sub(std::mem::take(&mut self.hollow_passes));
            self.failed += count(" failed").unwrap_or(0);
            self.in_successes = false;
        } else if let Some((name, reason)) = line.strip_prefix("test ").and_then(|test| test.split_once(" ... ignored"))
        {
            let reason = reason.trim_matches([',', ' ', '(', ')']);
            self.skipped.push(format!("{}: {}", name.trim(), if reason.is_empty() { "ignored" } else { reason }));
            return false;
        }
        !self.in_successes
    }

    pub fn allow_only_skips_for_a_gpu_or_pytorch(&mut self) {
        let is_allowed = |skip: &String| skip.contains("no GPU") || skip.contains("torch is not installed");
        (self.skipped, self.refused) = self.skipped.drain(..).partition(is_allowed);
        self.failed += self.refused.len();
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for skip in &self.skipped {
            writeln!(f, "SKIPPED {skip}")?;
        }
        for skip in &self.refused {
            writeln!(f, "FAILED, since in CI only a missing GPU may skip a test: {skip}")?;
        }
        write!(f, "{} passed, {} failed, {} skipped", self.passed, self.failed, self.skipped.len())
    }
}

#[cfg(test)]
mod tests {
    use super::Tally;

    fn tally() -> Tally {
        let output = [
            "test a ... ok",
            "test b ... ok",
            "test c ... FAILED",
            "test gpu::d   ... ignored (no GPU)",
            "successes:",
            "---- b stdout ----",
            "SKIPPED b: nvcc is missing",
            "successes:",
            "    a",
            "    b",
            "failures:",
            "---- c stdout ----",
            "test result: FAILED. 2 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.01s",
            "test result: ok. 10 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.01s",
        ];
        let mut tally = Tally::default();
        let shown: Vec<_> = output.into_iter().filter(|line| tally.read(line)).collect();
        assert_eq!(shown, [&output[..3], &output[10..]].concat());
        tally
    }

    #[test]
    fn a_skip_is_named_and_is_no_pass() {
        assert_eq!(
            tally().to_string(),
            "SKIPPED gpu::d: no GPU\nSKIPPED b: nvcc is missing\n11 passed, 1 failed, 2 skipped"
        );
    }

    #[test]
    fn in_ci_a_skip_for_another_reason_fails() {
        let mut tally = tally();
        tally.skipped.push("e: torch is not installed".to_owned());
        tally.allow_only_skips_for_a_gpu_or_pytorch();
        assert!(tally.to_string().ends_with("skip a test: b: nvcc is missing\n11 passed, 2 failed, 2 skipped"));
    }
}
