//! Inside `tickwheel`, imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each may import from itself and from those before it.
const LAYERS: [&str; 4] = ["sync", "time", "driver", "block"];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tickwheel/src")
}

#[test]
fn no_layer_imports_from_one_that_is_built_on_it() {
    let mut imports = 0;
    for (depth, layer) in LAYERS.iter().enumerate().skip(1) {
        for file in fs::read_dir(source().join(layer)).unwrap() {
            let path = file.unwrap().path();
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim().starts_with("//"));
            for import in code.flat_map(|line| line.split("crate::").skip(1)) {
                let is_allowed = |layer| {
                    import.starts_with(&format!("{layer}::")) || import == format!("{layer};")
                };
                assert!(
                    LAYERS[..=depth].iter().any(is_allowed),
                    "{path:?}: crate::{import}"
                );
                imports += 1;
            }
        }
    }
    assert!(imports > 0);
}

/// The first name of each path that follows `prefix` in `code`: `a` and `c` for `{a::b, c}`.
fn names_after(prefix: &str, code: &str) -> Vec<String> {
    let mut names = Vec::new();
    for path in code.split(prefix).skip(1) {
        let (mut depth, mut name) = (0, Some(String::new()));
        for c in path.chars().filter(|c| !c.is_whitespace()) {
            match (c, &mut name) {
                ('{', Some(_)) => depth += 1,
                ('_' | 'a'..='z' | 'A'..='Z' | '0'..='9', Some(name)) => name.push(c),
                _ => {
                    names.extend(name.take().filter(|name| !name.is_empty()));
                    depth += i32::from(c == '{') - i32::from(c == '}');
                    if depth == 0 {
                        break;
                    }
                    name = (c == ',' && depth == 1).then(String::new);
                }
            }
        }
    }
    names
}

/// For each module of `layer`, the others there that it imports from.
fn imports_inside(layer: &str) -> BTreeMap<String, BTreeSet<String>> {
    let mut imports = BTreeMap::new();
    for file in fs::read_dir(source().join(layer)).unwrap() {
        let path = file.unwrap().path();
        let text = fs::read_to_string(&path).unwrap();
        let code = text.lines().filter(|line| !line.trim().starts_with("//"));
        let code: String = code.collect();
        let prefixes = ["super::", &format!("crate::{layer}::")];
        let names = prefixes.iter().flat_map(|it| names_after(it, &code));
        let module = path.file_stem().unwrap().to_str().unwrap();
        imports.insert(module.to_owned(), names.collect::<BTreeSet<_>>());
    }
    imports.remove("mod");
    imports
}

#[test]
fn the_modules_inside_a_layer_import_in_no_cycle() {
    assert_eq!(
        names_after("use ", "use {a::{b, c}, d}; use e::f;"),
        ["a", "d", "e"]
    );
    for layer in ["block", "driver"] {
        let mut left = imports_inside(layer);
        assert!(left.values().any(|imports| !imports.is_empty()));
        // A name that `mod.rs` re-exports is no module, so it is never cleared either.
        while let Some((free, _)) = left.iter().find(|(_, imports)| imports.is_empty()) {
            let free = free.clone();
            left.remove(&free);
            left.values_mut().for_each(|it| _ = it.remove(&free));
        }
        assert!(
            left.is_empty(),
            "in {layer}/ these are in or behind a cycle: {left:#?}"
        );
    }
}
