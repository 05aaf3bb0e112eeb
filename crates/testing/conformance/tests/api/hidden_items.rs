//! An item that is hidden from the docs may change in a patch release, so a crate that uses one must
//! depend on an exact version of `tickwheel`.

use std::fs;
use std::path::Path;

/// The text of every file under `folder`.
fn text_under(folder: &Path) -> String {
    let read = |path: &Path| match path.is_dir() {
        true => text_under(path),
        false => fs::read_to_string(path).unwrap(),
    };
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|it| read(&it.unwrap().path())).collect()
}

/// The name of the function or macro that follows each `#[doc(hidden)]`.
fn hidden_names(code: &str) -> Vec<&str> {
    let items = code.split("#[doc(hidden)]").skip(1);
    let names = items.map(|item| {
        let mut words = item.split(|c: char| !c.is_alphanumeric() && c != '_');
        words.find(|word| ["fn", "macro_rules"].contains(word));
        words.find(|word| !word.is_empty()).unwrap()
    });
    names.collect()
}

#[test]
fn a_crate_that_uses_a_hidden_item_pins_the_exact_version() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let code = text_under(&crates.join("tickwheel/src"));
    let hidden = hidden_names(&code);
    let pin = format!("version = \"={}\"", env!("CARGO_PKG_VERSION"));
    let mut users = 0;
    for entry in fs::read_dir(&crates).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if !name.starts_with("tickwheel-") {
            continue;
        }
        let manifest = fs::read_to_string(entry.path().join("Cargo.toml")).unwrap();
        let is_dependency = |line: &&str| line.split([' ', '.']).next() == Some("tickwheel");
        let Some(dependency) = manifest.lines().find(is_dependency) else {
            continue;
        };
        let code = text_under(&entry.path().join("src"));
        if let Some(item) = hidden.iter().find(|item| code.contains(**item)) {
            assert!(
                dependency.contains(&pin),
                "{name} uses {item}: {dependency}"
            );
            users += 1;
        }
    }
    assert!(users > 0);
}
