//! Inside `tickwheel`, imports between layers point one way.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may import from itself and from those before it.
const LAYERS: [&str; 4] = ["sync", "time", "driver", "block"];

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tickwheel/src")
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path];
    }
    let entries = fs::read_dir(path).unwrap().map(|it| it.unwrap().path());
    entries.flat_map(files_under).collect()
}

#[test]
fn no_layer_imports_from_one_that_is_built_on_it() {
    let mut imports = 0;
    for (depth, layer) in LAYERS.iter().enumerate().skip(1) {
        for path in files_under(source().join(layer)) {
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
