//! Cases for ApplicationSet templates and their functions.

use fastrand::Rng;
use serde_json::{Value, json};

use super::corpus::Corpus;

const NUMBER_EXPRESSIONS: [&str; 7] = [
    "{{ .large }}-{{ .small }}-{{ .count }}-{{ .numbers }}",
    "{{ .large | toString }}-{{ .large | quote }}-{{ join `,` .numbers }}-{{ print .large }}",
    "{{ printf `%v-%d-%.0f-%%-%v` .large .count .large .numbers }}",
    "{{ .large | int }}-{{ add .large 1 }}-{{ 1e6 }}",
    "{{ .numbers | toJson }}-{{ .numbers | toYaml }}",
    "{{ kindOf .count }}-{{ kindOf (fromJson `1`) }}-{{ (fromYaml `a: 2000000`).a }}",
    "{{ eq .count 3.0 }}-{{ gt .large .count }}-{{ .missing }}",
];
const VERSION_EXPRESSIONS: [&str; 3] = [
    "{{ with semver `v1.2.3-rc.1+b` }}{{ .Major }}-{{ .Minor }}-{{ .Patch }}-{{ .Prerelease }}-{{ .Metadata }}-{{ .Original }}{{ end }}",
    "{{ semver `v1.2` }}-{{ semver `1` | toString }}-{{ printf `%s` (semver `2.0.1`) }}-{{ eq (semver `1.2`).Minor 2 }}",
    "{{ semverCompare `>=1.30` `v1.31.2` }}-{{ semverCompare `>=1.30` `1.31.2-gke.1` }}-{{ semverCompare `~1.2 || ^3` `2` }}",
];
const MUTATION_EXPRESSIONS: [&str; 7] = [
    "{{ $d := dict }}{{ range $i, $n := list `a` `b` }}{{ $_ := set $d $n $i }}{{ end }}{{ $d | toJson }}",
    "{{ $d := dict `a` (dict) }}{{ $alias := $d.a }}{{ $_ := set $alias `b` 1 }}{{ $d }}-{{ set (dict) `c` 2 }}",
    "{{ $d := dict `a` (dict `b` 1) }}{{ $c := deepCopy $d }}{{ $_ := unset $c.a `b` }}{{ $d }}-{{ $c }}",
    "{{ $l := list (dict) (dict) }}{{ range $l }}{{ $_ := set . `a` 1 }}{{ end }}{{ $l }}",
    "{{ $d := dict `a` (dict `b` 1) }}{{ $_ := merge $d (dict `a` (dict `b` 2 `c` 3)) .missing }}{{ $d }}",
    "{{ $d := dict `a` 1 }}{{ $_ := mergeOverwrite $d (dict `a` 2) }}{{ $d.a }}",
    "{{ define `f` }}{{ $_ := set . `own` 1 }}{{ end }}{{ template `f` . }}{{ .own }}{{ $.own }}",
];

fn add_sprig_cases(corpus: &mut Corpus, seed: u64) {
    let element =
        json!({"count": 3, "large": 20_300_101, "small": 0.00001, "numbers": [1, 1_200_000, 1.5]});
    add_expressions(corpus, "template-numbers", &NUMBER_EXPRESSIONS, &element);
    add_expressions(corpus, "template-versions", &VERSION_EXPRESSIONS, &element);
    add_expressions(corpus, "template-mutation", &MUTATION_EXPRESSIONS, &element);
    add_expressions(
        corpus,
        "rejected-integer-comparison",
        &["{{ eq .count 3 }}"],
        &element,
    );

    let mut random = Rng::with_seed(seed);
    let mut generate_word = || {
        let characters = (0..10).filter_map(|_| random.choice(*b"abcdABCD1234-_ ./"));
        String::from_iter(characters.map(char::from))
    };
    let words = Vec::from_iter((0..100).map(|_| generate_word()));
    // The chart replaces spaces, and the input keeps a difference readable.
    let expressions = Vec::from_iter(words.iter().map(|word| {
        format!("{word}...{{{{ snakecase `{word}` }}}}...{{{{ kebabcase `{word}` }}}}")
    }));
    add_expressions(corpus, "template-letter-case", &expressions, &element);
}

/// Each of `expressions` becomes the tag of one container.
fn add_expressions(
    corpus: &mut Corpus,
    name: &str,
    expressions: &[impl AsRef<str>],
    element: &Value,
) {
    let expressions = expressions.iter().enumerate();
    let tags = expressions.map(|(index, it)| (format!("t{index}"), it.as_ref()));
    let spec = json!({"goTemplate": true, "generators": [{"list": {"elements": [element]}}]});
    corpus.add_application_set(name, "x", tags.collect(), spec);
}

pub fn add_template_cases(corpus: &mut Corpus, seed: u64) {
    add_sprig_cases(corpus, seed);
    let expressions = [
        "{{ .text | normalize }}",
        "{{ .text | slugify 8 }}",
        "{{ .text | lower | replace \" \" \"-\" | trunc 7 }}",
        "{{ dig \"nested\" \"missing\" \"fallback\" . }}",
        "{{ .missing | default .nested.key | upper }}",
        "{{ range $index, $item := .items }}{{ $index }}{{ $item }}{{ end }}",
        "{{ .nested | toYaml }}-{{ .items | toJson }}",
        "{{ printf \"%s-%v\" .id .count }}-{{ add .count 1 }}",
        "{{ if and (hasKey . \"count\") (eq .id \"x\") }}yes{{ else }}no{{ end }}",
        "{{ regexReplaceAll \"[aeiou]\" .text \"${0}0\" | sha256sum | trunc 8 }}",
        "{{ splitList \" \" .text | last | title }}-{{ .text | b64enc }}",
        "{{ .nested }}",
    ];
    let element = json!({
        "id": "x", "text": "Feature/Big_Change inProgress", "count": 3,
        "items": ["p", "q"], "nested": {"key": "value"},
    });
    add_expressions(corpus, "template-functions", &expressions, &element);
    let source = json!({"helm": {"releaseName": "generator"}});
    let template =
        json!({"metadata": {}, "spec": {"project": "", "destination": {}, "source": source}});
    corpus.add_application_set(
        "template-override",
        "{{id}}",
        json!({"a": "{{id}}"}),
        json!({"generators": [{"list": {"elements": [{"id": "x"}], "template": template}}]}),
    );
    let first =
        json!({"list": {"elements": [{"group": "g", "members": [{"id": "x"}, {"id": "y"}]}]}});
    let second = json!({"list": {"elements": [], "elementsYaml": "{{ .members | toJson }}"}});
    corpus.add_application_set(
        "template-elements",
        "{{.id}}",
        json!({"a": "{{.group}}"}),
        json!({"goTemplate": true, "generators": [{"matrix": {"generators": [first, second]}}]}),
    );
}
