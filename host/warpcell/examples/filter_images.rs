//! Filters PNG images through the plugins in a folder, in the order of their names.
//!
//! `filter_images PLUGINS OUT IMAGE.png...`
//!
//! A plugin changes its input `image`, of RGBA bytes, in place. One that is changed on disk is replaced while other images
//! are still in the old one. `NAME.sha256`, as `sha256sum` writes it, pins `NAME.wasm`. `DEVICE` names the device.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::SystemTime;
use std::{env, thread};

use tracing_subscriber::fmt::format::FmtSpan;
use warpcell::{Array, Call, DType, Device, Offer, Plugin, Policy, Runtime, Tensor};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const THREADS: usize = 4;
const BUDGET: u64 = 1 << 30;

struct Filters {
    runtime: Runtime,
    folder: PathBuf,
    loaded: Mutex<BTreeMap<PathBuf, (SystemTime, Plugin)>>,
}

impl Filters {
    fn current(&self) -> Result<Vec<(PathBuf, Plugin)>> {
        let mut loaded = self.loaded.lock().map_err(|_| "another thread panicked")?;
        let mut now = BTreeMap::new();
        for entry in fs::read_dir(&self.folder)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "wasm") {
                let changed = path.metadata()?.modified()?;
                let plugin = match loaded.get(&path) {
                    Some((known, plugin)) if *known == changed => plugin.clone(),
                    _ => {
                        self.load(&path).map_err(|error| format!("{}: {error}", path.display()))?
                    }
                };
                now.insert(path, (changed, plugin));
            }
        }
        *loaded = now;
        Ok(loaded.iter().map(|(path, (_, plugin))| (path.clone(), plugin.clone())).collect())
    }

    fn load(&self, path: &Path) -> Result<Plugin> {
        Ok(match fs::read_to_string(path.with_extension("sha256")) {
            Ok(pin) => self
                .runtime
                .load_pinned(&fs::read(path)?, pin.split(' ').next().unwrap_or_default())?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                self.runtime.load_file(path)?
            }
            Err(error) => return Err(error.into()),
        })
    }

    fn apply(&self, from: &Path, to: &Path) -> Result<()> {
        // The image goes to the device once, and each plugin borrows it there.
        let image = Tensor::upload(self.runtime.device(), &read_png(from)?)?;
        for (path, plugin) in self.current()? {
            let output = plugin.call(Call::new().lend_mut("image", &image));
            let usage = output
                .map_err(|error| format!("{}: {}: {error}", path.display(), error.code()))?
                .usage();
            println!("{} through {}: {usage:?}", from.display(), path.display());
        }
        write_png(to, &image.to_array()?)
    }
}

fn read_png(path: &Path) -> Result<Array> {
    let mut decoder = png::Decoder::new(BufReader::new(File::open(path)?));
    decoder.set_transformations(png::Transformations::ALPHA | png::Transformations::STRIP_16);
    let mut reader = decoder.read_info()?;
    let mut bytes = vec![0; reader.output_buffer_size().ok_or("the image is too large")?];
    let frame = reader.next_frame(&mut bytes)?;
    if frame.color_type == png::ColorType::GrayscaleAlpha {
        bytes = bytes
            .as_chunks()
            .0
            .iter()
            .flat_map(|&[grey, alpha]| [grey, grey, grey, alpha])
            .collect();
    }
    Ok(Array::from_bytes(DType::U8, &[frame.height.into(), frame.width.into(), 4], bytes)?)
}

fn write_png(path: &Path, image: &Array) -> Result<()> {
    let mut encoder = png::Encoder::new(
        File::create_new(path)?,
        image.shape()[1] as u32,
        image.shape()[0] as u32,
    );
    encoder.set_color(png::ColorType::Rgba);
    Ok(encoder.write_header()?.write_image_data(image.bytes())?)
}

fn main() -> Result<ExitCode> {
    tracing_subscriber::fmt().with_writer(io::stderr).with_span_events(FmtSpan::CLOSE).init();
    let paths: Vec<PathBuf> = env::args_os().skip(1).map(Into::into).collect();
    let [folder, out, images @ ..] = &paths[..] else {
        return Err("usage: filter_images PLUGINS OUT IMAGE.png...".into());
    };
    fs::create_dir_all(out)?;

    let device = Device::open(env::var("DEVICE").as_deref().unwrap_or("auto"))?;
    let box_blur = Offer::fenced("box_blur", include_str!("box_blur.ptx"), "box_blur")?;
    let runtime = Runtime::new(device, Policy::from_toml("timeout = '20s'")?)?
        .with_budget(BUDGET)
        .offer(box_blur)?;
    let filters = &Filters { runtime, folder: folder.clone(), loaded: Mutex::default() };

    let has_failed = |image: &&PathBuf| {
        let result = filters.apply(image, &out.join(image.file_name().unwrap_or_default()));
        // A message may hold a plugin's text.
        result
            .inspect_err(|error| eprintln!("{}: {:?}", image.display(), error.to_string()))
            .is_err()
    };
    let failures: usize = thread::scope(|threads| {
        let start = |first| {
            threads.spawn(move || {
                images.iter().skip(first).step_by(THREADS).filter(has_failed).count()
            })
        };
        Vec::from_iter((0..THREADS).map(start))
            .into_iter()
            .map(|thread| thread.join().unwrap_or(1))
            .sum()
    });
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
