#![no_main]

use std::collections::BTreeMap;

use polexc::gitops::substitute_variables;

libfuzzer_sys::fuzz_target!(|input: (&str, &str)| {
    let (value, text) = input;
    let variables = [("A", value), ("B", ""), ("C", "é/b:c")];
    let variables = BTreeMap::from(variables.map(|(name, value)| (name.into(), value.into())));
    substitute_variables(text, &variables);
    // Escaping restores any text, and a value is not expanded again.
    let escaped = text.replace('$', "$$") + "${A}";
    assert_eq!(
        substitute_variables(&escaped, &variables),
        [text, value].concat()
    );
});
