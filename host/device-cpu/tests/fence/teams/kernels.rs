//! Kernels for warpgroups, clusters, barriers and bulk copies. The end-to-end tests run the same on a GPU, so none may
//! wait for good or misuse an `mbarrier`.

/// Two warpgroups, in each of the two blocks of one cluster.
pub const THREADS: u32 = 256;
pub const BLOCKS: u32 = 2;
/// Room for four boxes, and then for barriers and a tensor map.
pub const SHARED_BYTES: u32 = 4 * 8192 + 256;
/// Each tensor is a square of halves, and its box is all of it, with a swizzle of 128 bytes.
pub const SIDE: u32 = 64;

/// A map for each block, and half a unit more.
pub const MAPS_BYTES: u32 = 128 * BLOCKS + 8;

/// Small whole numbers as halves, whose products add up exactly.
pub fn given_bytes() -> Vec<u8> {
    let halves: [u16; 5] = [0, 0x3c00, 0x4000, 0xbc00, 0x4200];
    (0..SIDE * SIDE).flat_map(|at| halves[(at * 7 + at / 61) as usize % 5].to_le_bytes()).collect()
}

/// A body names one of these with `#` before it. A later one may name an earlier one.
const PIECES: [(&str, &str); 17] = [
    // Sets `%p3` in the first four million rounds, alike in all threads.
    ("clock", "add.u32 %r5, %r5, 1; setp.lt.u32 %p3, %r5, 4000000;"),
    ("meet", "barrier.cluster.arrive; barrier.cluster.wait;"),
    ("init", "@%first mbarrier.init.shared.b64 [%bar], 1; fence.proxy.async; #meet"),
    ("wait", "{ again: mbarrier.try_wait.parity.shared.b64 %p0, [%bar], 0; @!%p0 bra again; }"),
    ("expect", "@%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar], 8192;"),
    ("bulk", "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"),
    ("tile", "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"),
    ("put", "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group"),
    ("drain", "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"),
    ("load", "#init #expect @%first #tile [%s], [%from, {0, 0}], [%bar]; #wait"),
    // Adds up the first box.
    ("read", "mad.lo.u32 %r0, %t, 32, %s; ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [%r0+16];
              mad.lo.u32 %sum, %r0, 3, %r1; mad.lo.u32 %sum, %sum, 5, %r2; mad.lo.u32 %sum, %sum, 7, %r3;"),
    // Multiplies the matrices of the descriptors `%d0` and `%d1`, whose starts count from that of the boxes.
    ("product", "shr.u32 %r0, %s, 4; and.b32 %r0, %r0, 0x3fff; cvt.u64.u32 %d2, %r0; add.u64 %d2, %d2, %d0; cvt.u64.u32 %d3, %r0; add.u64 %d3, %d3, %d1;
                 wgmma.fence.sync.aligned;
                 wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%f0, %f1, %f2, %f3, %f4, %f5, %f6, %f7}, %d2, %d3, 1, 1, 1, 0, TRANSPOSED;
                 wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
                 add.f32 %f0, %f0, %f3; fma.rn.f32 %f0, %f0, 0f40400000, %f5; fma.rn.f32 %f0, %f0, 0f40400000, %f6; cvt.rni.s32.f32 %sum, %f0;"),
    ("plainly", "mov.b64 %d0, 0x4000004000010002; mov.b64 %d1, 0x4000004000010084;"),
    // Sets up a ring of three barriers for all threads, and begins a loop over it at `next`. `%r6` is the index, and `%r7` the parity.
    ("ring", "#load #plainly @%first mbarrier.init.shared.b64 [%bar+8], 256; @%first mbarrier.init.shared.b64 [%bar+16], 256;
              @%first mbarrier.init.shared.b64 [%bar+24], 256; bar.sync 0; mov.u32 %r4, 0; mov.u32 %r6, 0; mov.u32 %r7, 1;
              shr.u32 %r0, %s, 4; and.b32 %r0, %r0, 0x3fff; cvt.u64.u32 %d2, %r0; add.u64 %d0, %d0, %d2; add.u64 %d1, %d1, %d2;
              next: setp.eq.u32 %p1, %r6, 3; selp.b32 %r6, 0, %r6, %p1; @%p1 xor.b32 %r7, %r7, 1; mad.lo.u32 %r1, %r6, 8, %bar;
              again: mbarrier.try_wait.parity.shared.b64 %p0, [%r1+8], %r7; @!%p0 bra again;"),
    // A product, and then an arrival at the ring's barrier, moved by `%r4`. The fence moves its own work before the wait between them.
    ("stage", "wgmma.fence.sync.aligned; add.u64 %d3, %d1, 2;
               wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {%f0, %f1, %f2, %f3, %f4, %f5, %f6, %f7}, %d0, %d3, 1, 1, 1, 0, 0;
               wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
               add.u32 %r6, %r6, 1; add.u32 %r2, %r1, %r4; mbarrier.arrive.shared.b64 _, [%r2+8];"),
    // Copies the token of `%from` to the end of shared memory, where `%token` points.
    ("borrow", "setp.lt.u32 %p1, %t, 32; mul.wide.u32 %d2, %t, 4; add.u64 %d2, %d2, %from; @%p1 ld.u32 %r0, [%d2];
                mad.lo.u32 %r1, %t, 4, %token; @%p1 st.shared.u32 [%r1], %r0; bar.sync 0;"),
    // Makes that token the block's own map in global memory, at `%made`.
    ("publish", "bar.sync 0; setp.lt.u32 %p1, %t, 32;
                 @%p1 tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%made], [%token], 128;
                 @%p1 fence.proxy.tensormap::generic.acquire.gpu [%made], 128; bar.sync 0;"),
];

/// `given` is read-only, and `from` is a map of it. `tensor` is writable, and `to` is a map of it. Each thread's `%sum` goes to
/// `out` at the end. `%first` holds in the first thread of each block, and `%one` in that of the second block alone.
pub fn text(body: &str) -> String {
    let expand =
        |text: String, (name, piece): &(&str, &str)| text.replace(&format!("#{name}"), piece);
    let is_transposed = body.contains("// transposed");
    let body = PIECES.iter().rev().fold(body.to_owned(), expand);
    let body = body.replace("TRANSPOSED", if is_transposed { "1" } else { "0" });
    format!(
        ".version 8.5 .target sm_90a .address_size 64
        .extern .shared .align 1024 .b8 boxes[];
        .entry test(.param .align 64 .b8 from[128], .param .align 64 .b8 to[128], .param .u64 given, .param .u64 tensor, .param .u64 maps, .param .u64 out)
        .maxntid {THREADS} .minnctapersm 2 {{
        .reg .b64 %from, %to, %given, %tensor, %made, %d<6>; .reg .b32 %t, %rank, %peer, %s, %bar, %token, %sum, %r<8>;
        .reg .f32 %f<8>; .reg .pred %first, %one, %p<4>;
        mov.u32 %t, %tid.x; mov.u32 %rank, %cluster_ctarank; xor.b32 %peer, %rank, 1; mov.u32 %sum, %t; mov.u32 %r5, 0;
        setp.eq.u32 %first, %t, 0; setp.eq.and.u32 %one, %rank, 1, %first;
        mov.u32 %s, boxes; add.u32 %bar, %s, 32768; add.u32 %token, %s, 32896;
        cvta.param.u64 %from, from; cvta.param.u64 %to, to; ld.param.u64 %given, [given]; ld.param.u64 %tensor, [tensor];
        ld.param.u64 %d0, [maps]; mad.wide.u32 %made, %rank, 128, %d0;
        {body}
        mad.lo.u32 %r0, %rank, {THREADS}, %t; ld.param.u64 %d0, [out]; mad.wide.u32 %d0, %r0, 4, %d0; st.global.u32 [%d0], %sum; }}"
    )
}

/// A body, and part of its report if it breaks a rule.
pub const ALL: &[(&str, &str)] = &[
    // Bulk copies.
    ("#init #expect @%first #bulk [%s], [%given], 8192, [%bar]; #wait #read", ""),
    ("#init #expect @%first #bulk [%s], [%given+16], 8192, [%bar]; #wait", "read of 8192 bytes at offset 16 of buffer `given`"),
    ("#init #expect @%first #bulk [%s+24848], [%given], 8192, [%bar]; #wait", "write of 8192 bytes at offset 24848 of shared memory"),
    ("#init #expect @%first #bulk [%s], [%given], 8184, [%bar]; #wait", "a bulk copy of 8184 bytes"),
    ("#init #expect @%first #bulk [%s+8], [%given], 4096, [%bar]; #wait", "misaligned write"),
    ("#init #expect @%first #bulk [%s], [%given], 8192, [%bar+256]; #wait", "8 bytes at offset 33024 of shared memory"),
    ("#load @%one cp.async.bulk.global.shared::cta.bulk_group [%tensor+32], [%s+64], 4096; #drain", ""),
    ("#load @%first cp.reduce.async.bulk.global.shared::cta.bulk_group.add.u32 [%tensor], [%s], 8192; #drain", ""),
    ("#load @%one cp.async.bulk.global.shared::cta.bulk_group [%given], [%s], 16; #drain", "read-only buffer `given`"),
    ("#load @%one cp.async.bulk.global.shared::cta.bulk_group [%tensor], [%s+33008], 32; #drain", "offset 33008 of shared memory"),
    // Maps that the host encodes.
    ("#load #read", ""),
    ("#init #expect @%first #tile [%s], [%from, {-8, 37}], [%bar]; #wait #read", ""),
    ("#load @%one #put [%to, {16, 3}], [%s]; #drain", ""),
    ("#load @%first cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%to, {0, 0}], [%s]; #drain", ""),
    ("#load @%one cp.reduce.async.bulk.tensor.2d.global.shared::cta.xor.bulk_group [%to, {0, 0}], [%s]; #drain", "F16 cannot be reduced with `xor`"),
    ("#load #borrow @%first tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%token], %tensor;
      #publish @%one cp.reduce.async.bulk.tensor.2d.global.shared::cta.inc.bulk_group [%made, {0, 0}], [%s]; #drain", "F16 cannot be reduced with `inc`"),
    ("#load @%one #put [%from, {0, 0}], [%s]; #drain", "write of 8192 bytes at offset 0 of read-only buffer `given`"),
    ("#load @%one #put [%to, {0, -1}], [%s]; #drain", "negative coordinate"),
    ("#load @%one #put [%to, {0, 0}], [%s+24960]; #drain", "read of 8192 bytes at offset 24960 of shared memory"),
    ("#init #expect @%first #tile [%s+24960], [%from, {0, 0}], [%bar]; #wait", "write of 8192 bytes at offset 24960"),
    ("#init #expect @%first #tile [%s+64], [%from, {0, 0}], [%bar]; #wait", "misaligned write"),
    ("#init #expect @%first #tile [%s], [%from, {3, 0}], [%bar]; #wait", "starts at element 3"),
    ("#init #expect @%first #tile [%s], [%from+64, {0, 0}], [%bar]; #wait", "this is no tensor map"),
    ("#load @%one cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%to, {0}], [%s]; #drain", "another number of dimensions"),
    // Maps in memory.
    ("#borrow #publish #init #expect @%first #tile [%s], [%made, {8, -2}], [%bar]; #wait #read", ""),
    ("#init #expect selp.b64 %d0, %from, %to, %one; @%first #tile [%s], [%d0, {0, 0}], [%bar]; #wait #read", ""),
    (
        "#load #borrow @%first tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%token], %tensor;
         @%first tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%token], 0, 21; #publish @%one #put [%made, {0, 0}], [%s]; #drain",
        "",
    ),
    (
        "#init mov.u32 %r7, 0; next: #borrow add.u32 %r6, %r7, 9; @%first tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%token], 1, %r6;
         #publish #expect @%first #tile [%s], [%made, {0, 0}], [%bar];
         and.b32 %r6, %r7, 1; again: mbarrier.try_wait.parity.shared.b64 %p0, [%bar], %r6; @!%p0 bra again;
         add.u32 %r7, %r7, 1; setp.lt.u32 %p0, %r7, 3; @%p0 bra next; #read",
        "",
    ),
    (
        "#borrow @%first tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%token], 1, 65; #publish
         #init #expect @%first #tile [%s], [%made, {0, 0}], [%bar]; #wait",
        "read of 8320 bytes at offset 0 of buffer `given`",
    ),
    // A store changes whole units of 16 bytes, and the last of these lies past the buffer's end.
    (
        "#load #borrow @%first tensormap.replace.tile.rank.shared::cta.b1024.b32 [%token], 0;
         @%first tensormap.replace.tile.global_dim.shared::cta.b1024.b32 [%token], 0, 1;
         ld.param.u64 %d0, [maps]; add.u64 %d0, %d0, 256; @%first tensormap.replace.tile.global_address.shared::cta.b1024.b64 [%token], %d0;
         #publish @%one cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%made, {0}], [%s]; #drain",
        "write of 16 bytes at offset 256 of buffer `maps`",
    ),
    ("#load #borrow #publish @%one #put [%made, {0, 0}], [%s]; #drain", "read-only buffer `given`"),
    ("#load #borrow @%first st.shared.u64 [%token], %tensor; #publish @%one #put [%made, {0, 0}], [%s];", "this is no tensor map"),
    ("#load @%one #put [%made, {0, 0}], [%s];", "a field of the tensor map"),
    ("#load @%one #put [%made+64, {0, 0}], [%s];", "read of 128 bytes at offset 192 of buffer `maps`"),
    // Products.
    // The lanes have done unequal work, so their polls are due in different rounds of a loop that waits for no product.
    (
        "#load #plainly #product mov.u32 %r1, 0; and.b32 %r3, %t, 1; mul.lo.u32 %r3, %r3, 3000;
         uneven: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, %r3; @%p0 bra uneven; bar.sync 0;
         next: add.u32 %r5, %r5, 1; wgmma.wait_group.sync.aligned 0; setp.lt.u32 %p1, %r5, 30000; @%p1 bra next;",
        "",
    ),
    ("#ring #stage add.u32 %r5, %r5, 1; setp.lt.u32 %p2, %r5, 90; @%p2 bra next; cvt.rni.s32.f32 %sum, %f5;", ""),
    (
        "#ring setp.eq.and.u32 %p1, %r5, 4, %one; @%p1 mov.u32 %r4, 4096; #stage add.u32 %r5, %r5, 1; setp.lt.u32 %p2, %r5, 9; @%p2 bra next;",
        "offset 36880 of shared memory",
    ),
    ("#load #plainly #product", ""),
    ("#load mov.b64 %d0, 0x0000001000080000; mov.b64 %d1, 0x8000002000010040; #product", ""),
    ("#load mov.b64 %d0, 0xc000001000010020; mov.b64 %d1, 0x4000004000400000; #product // transposed\n", ""),
    ("#load #plainly mov.b64 %d1, 0x40000040000107a0; #product", "matrix that ends at offset 33184"),
    ("#load #plainly setp.eq.u32 %p0, %rank, 1; @%p0 mov.b64 %d0, 0x4000012000010000; #product", "matrix that ends at offset 33184"),
    ("#load #plainly setp.ge.u32 %p0, %t, 224; @%p0 exit; #product", "all 128 threads"),
    ("#load #plainly setp.eq.u32 %p0, %t, 200; @%p0 exit; #product", "all 32 threads"),
    // A fault in one thread, while the others are at each kind of wait.
    ("#load #plainly @%one st.global.u32 [%given], 0; #product #product", "read-only"),
    ("setp.ge.u32 %p0, %t, 224; @%p0 trap; #plainly #product", "`trap`"),
    ("@%one trap; #load #read", "`trap`"),
    ("@%one trap; @%first mbarrier.init.shared.b64 [%bar], 256; #meet mapa.shared::cluster.u32 %r0, %bar, %peer; mbarrier.arrive.shared::cluster.b64 _, [%r0]; #wait", "`trap`"),
    ("@%one trap; @%first mbarrier.init.shared.b64 [%bar], 256; bar.sync 0; mbarrier.arrive.shared.b64 _, [%bar]; #wait", "`trap`"),
    ("@%one trap; @%first mbarrier.init.shared.b64 [%bar], 256; bar.red.or.pred %p0, 0, %first; mbarrier.arrive.shared.b64 _, [%bar]; #wait", "`trap`"),
    ("@%one trap; @%first mbarrier.init.shared.b64 [%bar], 256; bar.sync 1, 256; mbarrier.arrive.shared.b64 _, [%bar]; #wait", "`trap`"),
    ("@%one trap; @%first mbarrier.init.shared.b64 [%bar], 1; bar.warp.sync -1; setp.eq.u32 %p0, %t, 5; @%p0 mbarrier.arrive.shared.b64 _, [%bar];", "`trap`"),
    // An earlier meeting of the block is no excuse, if a barrier is set up after it, here or on another path.
    ("bar.sync 0; @%one trap; @%first mbarrier.init.shared.b64 [%bar], 256; bar.sync 0; mbarrier.arrive.shared.b64 _, [%bar]; #wait", "`trap`"),
    (
        "@!%first bra others; barrier.sync 0; @%one trap; mbarrier.init.shared.b64 [%bar], 255; barrier.sync 0; bra done;
         others: barrier.sync 0; barrier.sync 0; mbarrier.arrive.shared.b64 _, [%bar]; done:",
        "`trap`",
    ),
    // The thread that leaves was to tell the others which barrier to signal.
    (
        "#init @%one trap; @%first st.shared.u32 [%s+64], %bar; bar.sync 0;
         ld.shared.u32 %r1, [%s+64]; setp.eq.u32 %p0, %t, 40; @%p0 mbarrier.arrive.shared.b64 _, [%r1];",
        "`trap`",
    ),
    // The lanes part after they have missed one.
    (
        "setp.ge.u32 %p0, %t, 32; @%p0 exit; @%one trap; @%first mbarrier.init.shared.b64 [%bar], 9; bar.warp.sync -1; setp.eq.u32 %p0, %t, 5; @%p0 bra late;
         vote.sync.any.pred %p1, %p0, 0xffffffdf; bra done; late: mbarrier.arrive.shared.b64 _, [%bar]; done:",
        "`trap`",
    ),
    // The first thread sets the barrier up long after the fault, and the others meet only that thread.
    (
        "setp.eq.u32 %p0, %t, 255; @%p0 trap; setp.ge.u32 %p0, %t, 32; @%p0 exit; @!%first bra told;
         again: #clock ld.volatile.shared.u32 %r1, [%s]; setp.lt.u32 %p2, %r5, 3000; @%p2 bra again; mbarrier.init.shared.b64 [%bar], 32;
         told: bar.warp.sync -1; mbarrier.arrive.shared.b64 _, [%bar];",
        "`trap`",
    ),
    // The thread that leaves was to wait for another's copy, before the barrier's bytes are used for something else.
    (
        "#init #expect bar.sync 0; setp.eq.u32 %p1, %t, 32; @%p1 #bulk [%s], [%given], 8192, [%bar];
         @!%first bra on; @%one trap; #wait mbarrier.inval.shared.b64 [%bar]; on: barrier.sync 0; @%p1 st.shared.u64 [%bar], -1;",
        "`trap`",
    ),
    // It was to tell another block how to set a barrier up, in a kernel that never names a peer's memory.
    (
        "@%one trap; @%one st.global.u32 [%tensor], 256; #meet ld.global.u32 %r1, [%tensor];
         @%first mbarrier.init.shared.b64 [%bar], %r1; bar.sync 0; mbarrier.arrive.shared.b64 _, [%bar];",
        "`trap`",
    ),
    ("#init #expect @%first #tile [%s], [%from, {0, 0}], [%bar]; @%one trap; #wait", "`trap`"),
    ("setp.ge.u32 %p0, %t, 224; @%p0 trap; bar.sync 3, 256;", "`trap`"),
    ("setp.lt.u32 %p0, %t, 128; @%p0 bra more; trap; more: setmaxnreg.inc.sync.aligned.u32 160;", "`trap`"),
    ("setp.lt.u32 %p0, %t, 128; @%p0 bra more; setmaxnreg.dec.sync.aligned.u32 96; bra done; more: setmaxnreg.inc.sync.aligned.u32 160; done:", ""),
    (
        "setp.lt.u32 %p0, %t, 32; @%p0 bra apart; setmaxnreg.dec.sync.aligned.u32 96; add.u32 %sum, %sum, 5; bra done;
         apart: setmaxnreg.dec.sync.aligned.u32 96; done:",
        "",
    ),
    ("setmaxnreg.dec.sync.aligned.u32 96; setmaxnreg.dec.sync.aligned.u32 104;", "cannot raise the thread's 96 registers to 104"),
    ("setp.ge.u32 %p0, %t, 224; @%p0 exit; setmaxnreg.dec.sync.aligned.u32 96;", "all 128 threads"),
    ("setmaxnreg.inc.sync.aligned.u32 120;", "cannot lower the thread's 128 registers to 120"),
    // Counted barriers.
    (
        "mad.lo.u32 %r0, %t, 4, %s; setp.lt.u32 %p0, %t, 32; setp.lt.u32 %p1, %t, 96; @!%p1 bra done; mov.u32 %r7, 0;
         next: add.u32 %r7, %r7, 1; @%p0 st.shared.u32 [%r0], %r7; @%p0 bar.arrive 1, 96; @!%p0 bar.sync 1, 96;
         @!%p0 ld.shared.u32 %r1, [%s+20]; @!%p0 mad.lo.u32 %sum, %sum, 3, %r1; bar.sync 2, 96; setp.lt.u32 %p2, %r7, 40; @%p2 bra next; done:",
        "",
    ),
    (
        "shr.u32 %r0, %t, 7; rem.u32 %r1, %t, 5; setp.eq.u32 %p0, %r1, 0; bar.red.popc.u32 %sum, %r0, 128, %p0;
         setp.ne.u32 %p0, %t, 7; bar.red.and.pred %p1, %r0, 128, %p0; bar.red.or.pred %p2, %r0, 128, !%p0;
         @%p1 add.u32 %sum, %sum, 1000; @%p2 add.u32 %sum, %sum, 2000;",
        "",
    ),
    // One warp of a reduction goes straight on to another, at the same barrier and with another partner.
    (
        "shr.u32 %r1, %t, 5; setp.gt.u32 %p0, %r1, 2; @%p0 bra done; setp.lt.u32 %p2, %t, 999;
         setp.eq.u32 %p0, %r1, 2; @%p0 bra second; barrier.red.popc.u32 %sum, 1, 64, %p2; setp.eq.u32 %p0, %r1, %rank; @%p0 bra done;
         second: barrier.sync 2, 64; barrier.red.popc.u32 %r2, 1, 64, %p2; mad.lo.u32 %sum, %r2, 1000, %sum; done:",
        "",
    ),
    ("add.u32 %r0, %rank, 15; bar.sync %r0, 256;", "there is no barrier 16"),
    ("bar.sync 1, 48;", "a barrier for 48 threads"),
    // Clusters.
    ("mad.lo.u32 %r0, %t, 4, %s; mapa.shared::cluster.u32 %r1, %r0, %peer; st.shared::cluster.u32 [%r1], %peer; #meet ld.shared.u32 %sum, [%r0];", ""),
    // The first block has nothing to do, and the second uses its memory long after.
    (
        "setp.eq.u32 %p0, %rank, 0; @%p0 bra done; mov.u32 %r7, 0; mad.lo.u32 %r0, %t, 4, %s; cvt.u64.u32 %d0, %r0; cvta.shared.u64 %d0, %d0; mapa.u64 %d1, %d0, 0;
         next: atom.add.u32 %sum, [%d1], %r7; add.u32 %r7, %r7, 1; setp.lt.u32 %p0, %r7, 99; @%p0 bra next;
         getctarank.u64 %r1, %d1; isspacep.shared %p1, %d1; isspacep.shared::cluster %p2, %d1; @%p1 add.u32 %sum, %sum, 1; @%p2 add.u32 %sum, %r1, %sum; done:",
        "",
    ),
    ("setp.eq.u32 %p0, %rank, 1; @%p0 bra done; mad.lo.u32 %r0, %t, 128, %s; mapa.shared::cluster.u32 %r1, %r0, 1; ld.shared::cluster.u32 %sum, [%r1]; done:", ""),
    ("mapa.shared::cluster.u32 %r1, %s, %peer; @%one st.shared::cluster.u32 [%r1+33024], 1; #meet", "offset 33024 of shared memory"),
    ("mapa.shared::cluster.u32 %r1, %s, 2; @%one st.shared::cluster.u32 [%r1], 1; #meet", "out-of-bounds write"),
    ("mapa.shared::cluster.u32 %r1, %s, %peer; @%one st.shared.u32 [%r1], 1; #meet", "out-of-bounds write"),
    ("#init #expect #meet @%one #tile.multicast::cluster [%s], [%from, {0, 0}], [%bar], 3; #wait #read #meet", ""),
    ("#init #expect #meet @%one #bulk.multicast::cluster [%s], [%given], 8192, [%bar], 7; #wait", "a multicast to the blocks 0b111"),
    (
        "#load bar.sync 0; @%first mbarrier.init.shared.b64 [%bar+8], 1; @%first mbarrier.arrive.expect_tx.shared.b64 _, [%bar+8], 1028; fence.proxy.async; #meet
         mapa.shared::cluster.u32 %r1, %s, %peer; mapa.shared::cluster.u32 %r2, %bar, %peer;
         @%first cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r1], [%s+4096], 1024, [%r2+8];
         @%first st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.u32 [%r1+1040], %rank, [%r2+8];
         again: mbarrier.try_wait.parity.acquire.cluster.shared.b64 %p0, [%bar+8], 0; @!%p0 bra again; #read #meet",
        "",
    ),
    ("#init #expect mapa.shared::cluster.u32 %r1, %s, %peer; @%first #bulk [%r1], [%given], 8192, [%bar]; #wait", "in the same block"),
    ("barrier.cluster.arrive; barrier.cluster.arrive;", "needs one wait"),
];

/// Each goes on until it is stopped, or for a few seconds on a GPU.
pub const RUNAWAYS: [&str; 4] = [
    "#ring #stage #clock @%p3 bra next;",
    "#load #plainly next: #product #clock @%p3 bra next;",
    "#init mov.u32 %r7, 0; next: #expect #meet @%one #tile.multicast::cluster [%s], [%from, {0, 0}], [%bar], 3;
     again: mbarrier.try_wait.parity.shared.b64 %p0, [%bar], %r7; @!%p0 bra again; xor.b32 %r7, %r7, 1;
     bar.sync 1, 256; #plainly #product #clock @%p3 bra next;",
    "#borrow #publish #load next: @%first #put [%to, {0, 0}], [%s]; #drain setp.lt.u32 %p0, %t, 64; @%p0 bar.sync 2, 64; #clock @%p3 bra next;",
];
