//! The application's own kernels and raw handles.

#![expect(unsafe_code, reason = "an application vouches for its kernels and handles")]

use warpcell::{Call, Device, Event, Kernel, Module, Offer, Parameter, Stream, Value};
use warpcell_tests::runtime;

use crate::support::{BORROWER_PTX, cells, instantiate, zeros};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [a_plugin_can_be_kept_to_the_offered_kernels, a_known_handle_gives_the_same_object]
    );
}

pub fn offer_add_one(name: &str, kernel: &Kernel) -> Offer {
    let guard = |it: &warpcell::Request<'_>| {
        if it.unsigned(1) <= it.elements(0) { Ok(()) } else { Err("too many".into()) }
    };
    // SAFETY: these are its parameters, and it touches no more elements than the guard has seen.
    unsafe {
        Offer::trusted(
            name,
            kernel,
            &[Parameter::writes::<f32>(), Parameter::value::<u32>()],
            guard,
        )
    }
    .unwrap()
}

fn a_plugin_can_be_kept_to_the_offered_kernels(device: &'static str) {
    let runtime = runtime(device, &[("kernels.own", "false")]);
    let kernel = Module::load(runtime.device(), BORROWER_PTX).unwrap().kernel("add_one").unwrap();
    let runtime = runtime
        .offer(Offer::fenced("fenced", BORROWER_PTX, "add_one").unwrap())
        .unwrap()
        .offer(offer_add_one("trusted", &kernel))
        .unwrap();
    let (x, call) = (zeros(&runtime, 2), |call| instantiate(&runtime, "borrower").call(call));
    let offer = |name| Call::new().entry("launches-an-offer").param("name", name);
    for name in ["fenced", "trusted"] {
        assert_eq!(
            call(offer(name).lend_mut("x", &x)).unwrap().value("offered"),
            Ok(&Value::Text("fenced trusted".into()))
        );
        assert_eq!(call(offer(name).lend("x", &x)).unwrap_err().code(), "read-only");
    }
    assert!(
        call(offer("trusted").param("more", 1).lend_mut("x", &x))
            .unwrap_err()
            .message()
            .ends_with("too many")
    );
    assert!(
        call(offer("trustd").lend_mut("x", &x))
            .unwrap_err()
            .message()
            .ends_with("did you mean `trusted`?")
    );
    assert!(call(Call::new().lend_mut("x", &x)).unwrap_err().message().contains("`kernels.own`"));
    assert_eq!(cells(&x), [2.0; 2]);
    assert_eq!(
        call(offer("fenced").param("more", 1).lend_mut("x", &x)).unwrap_err().code(),
        "out-of-bounds"
    );
    // SAFETY: the guard lets nothing pass.
    let wrong = unsafe {
        Offer::trusted("wrong", &kernel, &[Parameter::writes::<f32>()], |_| Err(String::new()))
    };
    assert_eq!(wrong.unwrap_err().code(), "invalid-argument");
}

fn a_known_handle_gives_the_same_object(device: &'static str) {
    let device = &Device::open(device).unwrap();
    let (stream, event) = (Stream::new(device, -1).unwrap(), Event::new(device, true).unwrap());
    let [module, other] = [BORROWER_PTX, include_str!("../kernels/axpy.ptx")]
        .map(|ptx| Module::load(device, ptx).unwrap());
    let kernel = module.kernel("add_one").unwrap();
    // SAFETY: each handle is of an object that outlives its import.
    unsafe {
        let (same_stream, same_event) = (
            Stream::import(device, stream.handle()).unwrap(),
            Event::import(device, event.handle()).unwrap(),
        );
        assert_eq!((&same_stream, same_stream.priority()), (&stream, Some(-1)));
        assert_eq!((&same_event, same_event.has_timing()), (&event, Some(true)));
        assert_eq!(
            Kernel::import(device, kernel.handle(), Some(module.handle())).unwrap(),
            (kernel.clone(), None)
        );
        let (same, warning) =
            Kernel::import(device, kernel.handle(), Some(other.handle())).unwrap();
        assert_eq!((same.module(), same.parameter_sizes()), (Some(&module), Some(vec![8, 4])));
        assert!(warning.unwrap().contains("`add_one` is of the module"));
    }
}
