use warpcell_sdk::ByValue;
use warpcell_sdk::prelude::*;

use crate::{assert_refused, kernel, single};

pub fn arguments_of_every_size_arrive(_: &Call) -> Result {
    let (stream, mixed) = (Stream::main()?, kernel("mixed")?);
    assert_eq!(mixed.parameter_sizes(), [8, 1, 16, 2, 8, 4, 8]);
    let (out, extra) = (stream.alloc::<f64>(1)?, stream.alloc_from(&[0, 100_i32])?.slice(1..)?);
    let line = ByValue([0.5_f64.to_bits(), 7]);
    for (maybe, last) in [(Some(&extra), 100.0), (None, -1.0)] {
        stream.launch(
            &mixed,
            single(),
            (&out, -6_i8, line, 60_000_u16, 1_i64 << 40, 0.25_f32, maybe),
        )?;
        assert_eq!(
            stream.download(&out)?,
            [-3.0 + 7.0 + 60_000.0 + (1_u64 << 40) as f64 + 0.25 + last]
        );
    }
    stream.launch(&kernel("nothing")?, single(), ())
}

pub fn shared_memory_shuffles_and_atomics_work(_: &Call) -> Result {
    // More shared memory than a kernel gets without asking.
    const N: u32 = 20_000;
    let stream = Stream::main()?;
    let values = stream.alloc_from(&(0..N).collect::<Vec<_>>())?;
    stream.launch(
        &kernel("reverse")?,
        Geometry::new(1, 256).with_shared_bytes(4 * N),
        (&values, N),
    )?;
    assert!(stream.download(&values)?.into_iter().eq((0..N).rev()));
    let total = stream.alloc::<u32>(1)?;
    stream.launch(&kernel("sum")?, Geometry::new(7, 128), (&total, &values.read_only()?, N))?;
    assert_eq!(stream.download(&total)?, [N * (N - 1) / 2]);
    Ok(())
}

pub fn bad_launches_are_refused(_: &Call) -> Result {
    let (stream, add) = (Stream::main()?, kernel("add")?);
    let buffer = stream.alloc::<u32>(128)?;
    let invalid = |result: Result, words: &str| assert_refused(result, "invalid-argument", words);
    invalid(
        stream.launch(&add, single(), (&buffer, 1_u32)),
        "kernel `add`: it has 3 parameters and was given 2",
    );
    invalid(
        stream.launch(&add, single(), (&buffer, 1_u64, 1_u32)),
        "argument 2 is a value of 8 bytes, and its parameter has 4",
    );
    invalid(stream.launch(&add, single(), (&buffer, 1_u32, &buffer)), "argument 3 is a pointer");

    let launch = |geometry| stream.launch(&add, geometry, (&buffer, 1_u32, 1_u32));
    invalid(launch(Geometry::new(0, 1)), "grid.x is 0");
    invalid(launch(Geometry::new([1, 65_536], 1)), "grid.y is 65536; it must be from 1 to 65535");
    invalid(launch(Geometry::new(1, [1, 1, 65])), "block.z is 65");
    invalid(launch(Geometry::new(1, [64, 32])), "2048 threads passes its limit of 1024");
    invalid(launch(single().with_shared_bytes(u32::MAX)), "4294967295 bytes of dynamic");
    assert_refused(
        launch(Geometry::new([i32::MAX as u32, 65_535, 65_535], 1)),
        "quota-exceeded",
        "`kernels.blocks`",
    );
    invalid(stream.launch(&kernel("narrow")?, Geometry::new(1, 128), (&buffer,)), "limit of 64");
    assert_eq!(stream.download(&buffer)?, [0; 128]);
    Ok(())
}

pub fn bad_modules_are_refused(_: &Call) -> Result {
    let ptx = include_str!("kernels.ptx");
    for source in [&b""[..], b"\x7fELF\x02\x01\x01", &ptx.as_bytes()[..ptx.len() - 20]] {
        assert_refused(Module::load(source), "bad-ptx", "module.load");
    }
    let module = Module::load(format!("\u{feff}{}", ptx.replace('\n', "\r\n")))?;
    assert!(module.kernel_names().contains(&"reverse".to_owned()));
    assert_refused(module.kernel("revesre"), "not-found", "did you mean `reverse`?");
    assert_eq!(module.kernel("add")?.id(), module.kernel("add")?.id());
    assert_ne!(module.kernel("add")?.id(), module.kernel("sum")?.id());
    Ok(())
}

pub fn module_variables_start_fresh(_: &Call) -> Result {
    let stream = Stream::main()?;
    let out = stream.alloc::<u32>(1)?;
    for count_call in [kernel("count_call")?, kernel("count_call")?] {
        for expected in [41, 42] {
            stream.launch(&count_call, single(), (&out,))?;
            assert_eq!(stream.download(&out)?, [expected]);
        }
    }
    Ok(())
}

/// Its caller gets a warning too.
pub fn swapped_scalars_arrive_as_their_bits(_: &Call) -> Result {
    let (stream, add) = (Stream::main()?, kernel("add")?);
    let word = stream.alloc::<u32>(1)?;
    for _ in 0..2 {
        stream.launch(&add, single(), (&word, 1.0_f32, 1_u32))?;
    }
    assert_eq!(stream.download(&word)?, [2 * 1.0_f32.to_bits()]);
    Ok(())
}
