//! An application that has its own CUDA context, streams, graphs and kernels, through cudarc.

#![expect(unsafe_code, reason = "the application calls the driver")]

use std::ffi::CString;
use std::ptr::null_mut;
use std::sync::Arc;

use cudarc::driver::sys::CUstreamCaptureMode::{
    CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_RELAXED,
};
use cudarc::driver::{CudaContext, CudaStream, result, sys};
use warpcell::{
    Call, DType, Device, Event, EventHandle, Kernel, KernelHandle, Offer, Place, Policy, Runtime,
    Stream, StreamHandle, Tensor,
};

use crate::offers::offer_add_one;
use crate::support::{BORROWER_PTX, cells, instantiate, zeros};
use crate::{Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        &["cuda"],
        [
            a_slice_is_lent_and_a_result_becomes_one,
            a_context_of_the_applications_own_is_used,
            a_fenced_offer_is_compiled_for_each_context,
            foreign_handles_have_honest_defaults_and_survive,
            memory_of_a_graph_is_described_before_its_launch,
        ]
    );
    // A capture in the global mode would be spoiled by the other cases' own calls of the driver.
    suite.add_if(suite.has_gpu, CAPTURE_CASE, || {
        crate::support::run_alone(CAPTURE_CASE, a_capture_is_refused_and_not_disturbed)
    });
}

const CAPTURE_CASE: &str = "cuda::cudarc_objects::a_capture_is_refused_and_not_disturbed";

fn application(context: Arc<CudaContext>) -> (Arc<CudaStream>, Stream, Runtime) {
    let (theirs, device) =
        (context.new_stream().unwrap(), Device::from_cudarc_019(&context).unwrap());
    (
        theirs.clone(),
        Stream::from_cudarc_019(&theirs).unwrap(),
        Runtime::new(device, Policy::default()).unwrap(),
    )
}

fn lends_and_takes_back(context: Arc<CudaContext>) {
    let (theirs, stream, runtime) = application(context);
    let mut instance = instantiate(&runtime, "borrower");
    let x = Tensor::from_cudarc_019(theirs.clone_htod(&[1.0_f32, 2.0]).unwrap(), &[2]).unwrap();
    let late = Call::new().entry("adds-late").param("milliseconds", 100).lend_mut("x", &x);
    let pending = instance.start(late.on_stream(&stream)).unwrap();
    assert_eq!(theirs.clone_dtoh(x.as_cudarc_019::<f32>().unwrap()).unwrap(), [2.0, 2.0]);
    pending.wait().unwrap();

    instance.call(Call::new().entry("keeps").lend_mut("x", &x)).unwrap();
    assert_eq!(theirs.clone_dtoh(&x.into_cudarc_019::<f32>(&theirs).unwrap()).unwrap(), [3.0, 2.0]);

    let y = instance
        .call(Call::new().entry("makes").param("len", 3).outputs_in_place())
        .unwrap()
        .tensor("y")
        .unwrap()
        .clone();
    drop(instance);
    assert_eq!(theirs.clone_dtoh(&y.into_cudarc_019::<f32>(&theirs).unwrap()).unwrap(), [7.0; 3]);
    theirs.synchronize().unwrap();
}

fn a_slice_is_lent_and_a_result_becomes_one(_: &'static str) {
    lends_and_takes_back(CudaContext::new(0).unwrap());
}

fn a_context_of_the_applications_own_is_used(device: &'static str) {
    let context = CudaContext::new_non_primary(0, 0).unwrap();
    lends_and_takes_back(context.clone());
    let of_the_primary = zeros(&warpcell_tests::runtime(device, &[]), 1);
    let refused = instantiate(&application(context).2, "borrower")
        .call(Call::new().lend("x", &of_the_primary));
    assert!(refused.unwrap_err().message().contains("another context"));
}

fn a_fenced_offer_is_compiled_for_each_context(_: &'static str) {
    let offer = Offer::fenced("add", BORROWER_PTX, "add_one").unwrap();
    for context in [CudaContext::new(0), CudaContext::new_non_primary(0, 0), CudaContext::new(0)] {
        let runtime = application(context.unwrap()).2.offer(offer.clone()).unwrap();
        let x = zeros(&runtime, 2);
        let call = Call::new().entry("launches-an-offer").param("name", "add").lend_mut("x", &x);
        instantiate(&runtime, "borrower").call(call).unwrap();
        assert_eq!(cells(&x), [1.0; 2]);
    }
}

fn foreign_handles_have_honest_defaults_and_survive(_: &'static str) {
    let context = CudaContext::new(0).unwrap();
    let (device, theirs, their_event) = (
        Device::from_cudarc_019(&context).unwrap(),
        context.new_stream().unwrap(),
        context.new_event(None).unwrap(),
    );
    // SAFETY: the context is current, and each object outlives its import.
    unsafe {
        let module =
            result::module::load_data(CString::new(BORROWER_PTX).unwrap().as_ptr().cast()).unwrap();
        let function = result::module::get_function(module, c"add_one".into()).unwrap();
        let stream = Stream::import(&device, StreamHandle(theirs.cu_stream() as u64)).unwrap();
        let event = Event::import(&device, EventHandle(their_event.cu_event() as u64)).unwrap();
        let (kernel, _) = Kernel::import(&device, KernelHandle(function as u64), None).unwrap();
        assert_eq!(
            (stream.priority(), event.has_timing(), kernel.module(), kernel.parameter_sizes()),
            (None, None, None, None)
        );
        assert_eq!(Stream::import(&device, stream.handle()).unwrap(), stream);

        let runtime = Runtime::new(device, Policy::default())
            .unwrap()
            .offer(offer_add_one("theirs", &kernel))
            .unwrap();
        let x = zeros(&runtime, 2);
        let call = Call::new().entry("launches-an-offer").param("name", "theirs").lend_mut("x", &x);
        instantiate(&runtime, "borrower").call(call.on_stream(&stream)).unwrap();
        assert_eq!(cells(&x), [1.0; 2]);

        drop((stream, event, kernel, runtime));
        their_event.record(&theirs).and_then(|()| their_event.synchronize()).unwrap();
        result::module::unload(module).unwrap();
    }
}

fn memory_of_a_graph_is_described_before_its_launch(_: &'static str) {
    let (theirs, stream, runtime) = application(CudaContext::new(0).unwrap());
    let (raw, mut graph, mut executable) = (theirs.cu_stream(), null_mut(), null_mut());
    let (launched, mut instance) =
        (Event::new(runtime.device(), false).unwrap(), instantiate(&runtime, "borrower"));
    // SAFETY: the context is current. The memory is used only after the event, and is freed last.
    unsafe {
        sys::cuStreamBeginCapture_v2(raw, CU_STREAM_CAPTURE_MODE_RELAXED).result().unwrap();
        let address = result::malloc_async(raw, 24).unwrap();
        sys::cuMemsetD32Async(address, 5.0_f32.to_bits(), 6, raw).result().unwrap();
        sys::cuStreamEndCapture(raw, &mut graph).result().unwrap();
        let whole =
            Tensor::from_raw(runtime.device(), Place::Device, address, DType::F32, &[3, 2], ())
                .unwrap()
                .after(&launched);
        let call = Call::new().entry("keeps").lend_mut("x", &whole.rows(1..2).unwrap());

        sys::cuGraphInstantiateWithFlags(&mut executable, graph, 0).result().unwrap();
        sys::cuGraphLaunch(executable, raw).result().unwrap();
        stream.record(&launched).unwrap();
        instance.call(call).unwrap();
        assert_eq!(cells(&whole), [5.0, 5.0, 6.0, 5.0, 5.0, 5.0]);
        result::free_async(address, raw).unwrap();
        theirs.synchronize().unwrap();
    }
}

fn a_capture_is_refused_and_not_disturbed() {
    let (theirs, stream, runtime) = application(CudaContext::new(0).unwrap());
    let (raw, mut graph, x) = (theirs.cu_stream(), null_mut(), zeros(&runtime, 2));
    // SAFETY: the context is current, and the graph is never launched.
    unsafe {
        sys::cuStreamBeginCapture_v2(raw, CU_STREAM_CAPTURE_MODE_GLOBAL).result().unwrap();
        sys::cuMemsetD32Async(x.address(), 0, 2, raw).result().unwrap();
        let mut instance = instantiate(&runtime, "borrower");
        let refused = instance.call(Call::new().lend_mut("x", &x).on_stream(&stream)).unwrap_err();
        assert!(refused.message().contains("being captured"), "{refused}");
        instance.call(Call::new().lend_mut("x", &x)).unwrap();
        for plugin in ["managed-ops", "graph-memory", "explicit-graph", "converge"] {
            instantiate(&runtime, plugin).call(Call::new()).unwrap();
        }
        instance
            .call(Call::new().entry("makes").param("len", 1 << 20).param("memory", "pinned"))
            .unwrap();
        drop(instance);
        sys::cuStreamEndCapture(raw, &mut graph).result().unwrap();
        let mut nodes = 0;
        sys::cuGraphGetNodes(graph, null_mut(), &mut nodes).result().unwrap();
        assert_eq!((nodes, cells(&x)), (1, vec![1.0; 2]));
    }
}
