//! Selects functions by name, in the same way for the FailAmp pass and for the fault injector.

use regex::RegexSet;

/// Compiles one pattern for each of `names`, which matches it as a whole word of a demangled symbol.
///
/// `*` stands for any text. Fortran ignores case, so a name in any case matches the symbols that
/// gfortran and flang make of it.
///
/// ```
/// let patterns = symbols::compile_patterns(["Sweep"])?;
/// for symbol in ["heat::Sweep(int)", "sweep_", "__heat_MOD_sweep", "_QMheatPsweep..omp_par"] {
///     assert!(patterns.is_match(symbol));
/// }
/// for symbol in ["sweep", "Sweeper", "_QMheatPsweep_all", "_QMsweepPstep"] {
///     assert!(!patterns.is_match(symbol));
/// }
/// # Ok::<(), regex::Error>(())
/// ```
///
/// # Errors
/// If the patterns exceed the size limit of [`RegexSet`].
pub fn compile_patterns(
    names: impl IntoIterator<Item: AsRef<str>>,
) -> Result<RegexSet, regex::Error> {
    RegexSet::new(names.into_iter().map(|name| {
        let exact = regex::escape(name.as_ref()).replace(r"\*", ".*");
        let lowercase = exact.to_lowercase();
        format!(r"((^|\W){exact}_?|^{lowercase}_|(_MOD_|^_Q\w*P){lowercase}_?)(\W|$)")
    }))
}
