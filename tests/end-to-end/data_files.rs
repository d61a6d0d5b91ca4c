//! Archives, small floats and raw files, made and read back by the formats' own libraries.

use std::collections::HashMap;
use std::io::{Cursor, Read, Write};

use half::bf16;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::json;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::batch::{self, code, kernel_job, plugin_job, prepared};
use crate::support::{Folder, f32_npy, npy, parse_npy};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [an_archives_array_is_changed_and_its_others_stay, small_floats_go_there_and_back]
    );
    cases!(
        suite,
        &["cpu"],
        [
            outputs_share_an_archive,
            a_bad_archive_is_refused_by_its_cause,
            small_floats_can_be_expected,
            a_file_with_a_header_is_not_silently_raw
        ]
    );
}

fn npz(arrays: &[(&str, &[f32])]) -> Vec<u8> {
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, cells) in arrays {
        writer.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
        writer.write_all(&f32_npy(&[cells.len()], cells)).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn safetensors(arrays: &[(&str, &[f32])]) -> Vec<u8> {
    let views = arrays.iter().map(|(name, cells)| {
        (name, TensorView::new(Dtype::F32, vec![cells.len()], bytemuck::cast_slice(cells)).unwrap())
    });
    safetensors::serialize(views, Some(HashMap::from([("format".into(), "pt".into())]))).unwrap()
}

const ARCHIVES: [(&str, MakeArchive); 2] = [("a.npz", npz), ("a.safetensors", safetensors)];
type MakeArchive = fn(&[(&str, &[f32])]) -> Vec<u8>;

fn member(folder: &Folder, file: &str, name: &str) -> Vec<f32> {
    let bytes = folder.read(file);
    if file.ends_with(".safetensors") {
        return bytemuck::pod_collect_to_vec(
            SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap().data(),
        );
    }
    let (mut archive, mut npy) = (ZipArchive::new(Cursor::new(bytes)).unwrap(), Vec::new());
    archive.by_name(&format!("{name}.npy")).unwrap().read_to_end(&mut npy).unwrap();
    parse_npy(&npy).1
}

fn an_archives_array_is_changed_and_its_others_stay(device: &'static str) {
    let folder = prepared(device);
    let add_one = |file: &str| {
        folder
            .run(&format!("launch k.ptx add_one --grid 1 --block 2 inout={file} u32=2"))
            .assert_ok()
    };
    for (file, make) in ARCHIVES {
        folder.write(file, make(&[("only", &[1.0, 2.0])]));
        add_one(file);
        assert_eq!(member(&folder, file, "only"), [2.0, 3.0]);
        folder.write(file, make(&[("bias", &[9.0]), ("layer:0.weight", &[3.0, 4.0])]));
        add_one(&format!("{file}:layer:0.weight"));
        assert_eq!(
            [member(&folder, file, "bias"), member(&folder, file, "layer:0.weight")],
            [&[9.0][..], &[4.0, 5.0]]
        );
    }
    let (_, header) = SafeTensors::read_metadata(&folder.read("a.safetensors")).unwrap();
    assert_eq!(header.metadata().as_ref().unwrap()["format"], "pt");
}

fn outputs_share_an_archive(device: &'static str) {
    let folder = Folder::with_plugin(device, "conformance");
    folder.write("x.npy", f32_npy(&[1], &[1.0]));
    folder.write("y.npy", f32_npy(&[1], &[2.0]));
    let echo = |outputs: String| {
        folder.run(&format!(
            "run conformance.wasm --entry echo --input x=x.npy --input y=y.npy {outputs}"
        ))
    };
    for (file, _) in ARCHIVES {
        echo(format!("--output x={file} --output y={file}")).assert_ok();
        echo(format!("--output y={file}:z")).assert_ok();
        assert_eq!(["x", "y", "z"].map(|name| member(&folder, file, name)), [[1.0], [2.0], [2.0]]);
        echo(format!("--output x={file}:z --output y={file}:z"))
            .assert_ends("refused usage", &["two outputs"]);
        folder.write(file, "something of value");
        echo(format!("--output x={file}:x")).assert_ends("refused bad-input", &[file]);
        assert_eq!(folder.read(file), b"something of value");
    }
}

fn a_bad_archive_is_refused_by_its_cause(device: &'static str) {
    let folder = prepared(device);
    let run = |file: &str| folder.run(&format!("run borrower.wasm --input x={file}"));
    for (file, make) in ARCHIVES {
        let whole = make(&[("weight", &[1.0]), ("bias", &[2.0])]);
        folder.write(file, &whole);
        run(file).assert_ends("refused bad-input", &[file, "2 arrays", "`weight`", "FILE:NAME"]);
        run(&format!("{file}:wieght"))
            .assert_ends("refused not-found", &["did you mean `weight`?"]);
        for damaged in
            [&[][..], &whole[..5], &whole[..whole.len() / 2], &whole[..whole.len() - 3], &make(&[])]
        {
            folder.write(file, damaged);
            run(file).assert_ends("refused bad-input", &[file]);
        }
    }
}

fn small_floats_go_there_and_back(device: &'static str) {
    let folder = Folder::with_plugin(device, "conformance");
    folder.write("in.bin", [0x40, 0x40, 0x38, 0x3c]);
    for (dtype, theirs, count) in
        [("bf16", Dtype::BF16, 2), ("f8e4m3", Dtype::F8_E4M3, 4), ("f8e5m2", Dtype::F8_E5M2, 4)]
    {
        let typed = format!("in.bin:{dtype}");
        for [from, to] in [[&*typed, "x.npy"], ["x.npy", "x.npz"], ["x.npz", "x.safetensors"]] {
            let json = folder
                .run(&format!("run conformance.wasm --entry echo --input x={from} --output x={to}"))
                .assert_ok()
                .json;
            assert_eq!(json["outputs"]["x"], json!({"dtype": dtype, "shape": [count], "file": to}));
        }
        let bytes = folder.read("x.safetensors");
        let saved = SafeTensors::deserialize(&bytes).unwrap().tensor("x").unwrap();
        assert_eq!((saved.dtype(), saved.data()), (theirs, &folder.read("in.bin")[..]));
    }
    folder
        .run("run conformance.wasm --input x=in.bin:f64")
        .assert_ends("refused bad-input", &["in.bin", "not 4"]);
}

fn small_floats_can_be_expected(device: &'static str) {
    let folder = prepared(device);
    // The kernel leaves an f32 of 1, which is also a bf16 of 0 and one of 1.
    let bytes = |last: f32| [bf16::ZERO, bf16::from_f32(last)].map(bf16::to_le_bytes).concat();
    folder.write("right.bin", bytes(1.0));
    folder.write("near.bin", bytes(1.25));
    folder.write("near.npy", npy(1, "<V2", false, &[1, 2], &bytes(1.25)));
    folder.write("ones.bin", bytemuck::cast_slice(&[1.0_f32; 4]));
    folder.write("twos.bin", bytemuck::cast_slice(&[2.0_f32; 4]));
    let launch = |file: &str, atol: f64| {
        kernel_job(
            json!({"args": ["out=y:bf16:1x2", "u32=1"], "expect": {"y": file}, "atol": atol}),
        )
    };
    let call = |file: &str| plugin_job(json!({"expect": {"x": file}, "atol": 200}));
    let (jobs, codes): (Vec<_>, Vec<_>) = [
        (launch("near.bin", 0.0), "mismatch"),
        (launch("near.bin", 0.3), "ok"),
        (launch("right.bin", 0.0), "ok"),
        (launch("near.npy", 0.0), "mismatch"),
        (launch("near.npy", 0.3), "ok"),
        // A plugin chooses its output's type, so bytes of no stated type must be exact.
        (call("ones.bin"), "ok"),
        (call("twos.bin"), "mismatch"),
        (call("twos.bin:f32:2x2"), "ok"),
    ]
    .into_iter()
    .unzip();
    let verdicts = batch::run(&folder, &jobs);
    assert_eq!(Vec::from_iter(verdicts.iter().map(code)), codes);
    assert_eq!(
        verdicts[0]["mismatch"],
        json!({"output": "y", "count": 1, "index": [0, 1], "actual": 1.0, "expected": 1.25})
    );
}

fn a_file_with_a_header_is_not_silently_raw(device: &'static str) {
    let folder = Folder::with_plugin(device, "conformance");
    folder.write("x.pt", "PK..");
    folder.write("x.dat", f32_npy(&[1], &[1.0]));
    folder.write("x.npy", npy(1, "<V1", false, &[1], &[0x38]));
    let warnings = |file: &str| {
        folder.run(&format!("run conformance.wasm --entry echo --input x={file}")).assert_ok().json
            ["warnings"]
            .to_string()
    };
    assert!(warnings("x.pt").contains("raw bytes") && warnings("x.dat").contains("raw bytes"));
    assert!(warnings("x.npy").contains("read as f8e4m3"));
    assert_eq!(["x.pt:u8", "x.npy:f8e5m2"].map(warnings), ["[]"; 2]);
}
