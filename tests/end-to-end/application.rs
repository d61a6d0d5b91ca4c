//! Many plugins in one application: the budget, pins, replacement, and the example host.

use std::fs::{self, File};
use std::io::BufReader;
use std::process::Command;
use std::sync::{Barrier, mpsc};
use std::thread;

use warpcell::Call;
use warpcell_tests::{example_path, plugin_path, runtime};

use crate::support::{Folder, cells, floats, zeros};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [instances_share_one_budget, a_call_outlives_its_plugin, the_example_filters_images]
    );
    cases!(suite, &["cpu"], [only_the_pinned_bytes_load]);
    cases!(suite, &["cuda"], [a_prepared_plugin_compiles_no_variant]);
}

fn instances_share_one_budget(device: &'static str) {
    let runtime = runtime(device, &[]).with_budget(3 << 20);
    let (plugin, all_have_tried) =
        (runtime.load_file(plugin_path("borrower")).unwrap(), Barrier::new(8));
    let hold_a_mebibyte = || {
        let mut instance = plugin.instantiate().unwrap();
        let result =
            instance.call(Call::new().entry("makes").param("len", 1 << 18).param("keep", true));
        all_have_tried.wait();
        result.map(|output| output.usage().peak_device_bytes).map_err(|error| error.code())
    };
    let mut results = thread::scope(|threads| {
        [(); 8].map(|()| threads.spawn(hold_a_mebibyte)).map(|thread| thread.join().unwrap())
    });
    results.sort();
    assert_eq!(results.split_at(3), (&[Ok(1 << 20); 3][..], &[Err("quota-exceeded"); 5][..]));
    crate::misbehaving::assert_reclaimed(&runtime);
}

fn a_call_outlives_its_plugin(device: &'static str) {
    let runtime = runtime(device, &[]);
    let (x, (started, has_started)) = (zeros(&runtime, 1), mpsc::channel());
    let mut current = runtime.load_file(plugin_path("borrower")).unwrap();
    let call = Call::new().entry("adds-late").param("milliseconds", 200).lend_mut("x", &x);
    let mut old = current.instantiate().unwrap();
    let running =
        thread::spawn(move || old.start(call).inspect(|_| started.send(()).unwrap())?.wait());
    has_started.recv().unwrap();
    current = runtime.load_file(plugin_path("saxpy")).unwrap();
    let output =
        current.call(Call::new().input("x", floats(&[1.0])).input("y", floats(&[1.0]))).unwrap();
    running.join().unwrap().unwrap();
    assert_eq!((output.array("y").unwrap(), cells(&x)), (&floats(&[3.0]), vec![1.0]));
}

fn only_the_pinned_bytes_load(device: &'static str) {
    let (runtime, path) = (runtime(device, &[]), plugin_path("saxpy"));
    let (wasm, sha256) =
        (fs::read(&path).unwrap(), runtime.load_file(path).unwrap().sha256().to_uppercase());
    runtime.load_pinned(&wasm, &sha256).unwrap();
    let of_abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert!(
        runtime
            .load_pinned(b"abc", &sha256)
            .unwrap_err()
            .message()
            .contains(&format!("is {of_abc}, not"))
    );
    assert_eq!(runtime.load_pinned(&wasm, "").unwrap_err().code(), "bad-plugin");
}

fn a_prepared_plugin_compiles_no_variant(device: &'static str) {
    let plugin = runtime(device, &[]).load_file(plugin_path("borrower")).unwrap();
    plugin.prepare(Call::new().entry("makes").param("len", 1)).unwrap();
    for _ in 0..20 {
        assert_eq!(
            plugin
                .call(Call::new().input("x", floats(&[0.0; 64])))
                .unwrap()
                .usage()
                .checked_launches,
            1
        );
    }
}

fn the_example_filters_images(device: &'static str) {
    let folder = Folder::with_plugin(device, "invert");
    fs::copy(plugin_path("blur"), folder.path("blur.wasm")).unwrap();
    let names = ["a.png", "b.png", "c.png", "d.png", "e.png"];
    for name in names {
        let encoder = png::Encoder::new(File::create(folder.path(name)).unwrap(), 3, 1);
        encoder.write_header().unwrap().write_image_data(&[0, 90, 0]).unwrap();
    }
    let run = |out| {
        Command::new(example_path("filter_images"))
            .current_dir(folder.path(""))
            .env("DEVICE", device)
            .args([".", out])
            .args(names)
            .output()
            .unwrap()
    };
    let output = run("out");
    let spans = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && spans.matches(r#"code="ok" launches=1"#).count() == 10,
        "{spans}"
    );
    for name in names {
        let mut reader =
            png::Decoder::new(BufReader::new(File::open(folder.path("out").join(name)).unwrap()))
                .read_info()
                .unwrap();
        let mut pixels = [0; 12];
        reader.next_frame(&mut pixels).unwrap();
        assert_eq!(pixels.as_chunks().0, [[225, 225, 225, 255]; 3]);
    }
    folder.write("blur.sha256", "00  blur.wasm");
    assert!(String::from_utf8_lossy(&run("refused").stderr).contains("not the pinned 00"));
}
