//! Keeps `assets/heaptop.h` in step with the C API. `HEAPTOP_WRITE_HEADER=1` rewrites it.

const OPENING: &str = "\
/* The heaptop probe: exact heap statistics for a runtime written in C or C++.
 * Generated from src/probe/c. docs/instrumenting.md is the guide.
 *
 * No call waits for a monitor or unwinds. A NULL handle is ignored, and a broken rule is counted
 * and shown. Strings are UTF-8, and are copied. With HEAPTOP_OFF defined, every call is nothing
 * and there is no library to link.
 */";

fn generate() -> Result<String, cbindgen::Error> {
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        cpp_compat: true,
        no_includes: true,
        sys_includes: vec!["stdbool.h".into(), "stdint.h".into()],
        line_length: 1000,
        documentation_style: cbindgen::DocumentationStyle::C99,
        ..Default::default()
    };
    let mut declarations = Vec::new();
    // In the order that a reader needs them.
    let files = ["constants", "handles", "heap", "thread", "collection"];
    let builder = files.iter().fold(
        cbindgen::Builder::new().with_config(config),
        |builder, file| builder.with_src(format!("src/probe/c/{file}.rs")),
    );
    builder.generate()?.write(&mut declarations);
    let declarations = String::from_utf8_lossy(&declarations)
        .replace("struct heaptop_", "heaptop_")
        .replace("typedef heaptop_", "typedef struct heaptop_");

    let prototypes = declarations
        .lines()
        .filter_map(|line| line.strip_suffix(");"));
    let stubs: String = prototypes
        .map(|start| {
            let body = if start.starts_with("void ") {
                "{}"
            } else {
                "{ return 0; }"
            };
            format!("static inline {start}) {body}\n")
        })
        .collect();
    let (types, functions) =
        declarations.split_at(declarations.find("#ifdef __cplusplus").unwrap_or(0));
    Ok(format!(
        "{OPENING}\n#ifndef HEAPTOP_H\n#define HEAPTOP_H\n\n{types}#ifndef HEAPTOP_OFF\n\n{functions}\n\
         #else\n\n#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored \"-Wunused-parameter\"\n\
         {stubs}#pragma GCC diagnostic pop\n\n#endif  // HEAPTOP_OFF\n#endif  // HEAPTOP_H\n"
    ))
}

#[test]
fn the_header_is_up_to_date() {
    let path = "assets/heaptop.h";
    let header = generate().unwrap();
    if std::env::var_os("HEAPTOP_WRITE_HEADER").is_some() {
        std::fs::write(path, &header).unwrap();
    }
    let remedy = "run: HEAPTOP_WRITE_HEADER=1 cargo test --test header";
    assert!(
        std::fs::read_to_string(path).unwrap() == header,
        "{path} is stale; {remedy}"
    );
}
