use crate::Buffer;
use crate::wit::memory;

/// The buffers of a batch: any iterator of `&Buffer<T>`, or a tuple of up to 16 buffers of any types.
pub trait Buffers<'a, T: ?Sized> {
    /// Their handles, in order.
    #[doc(hidden)]
    fn handles(self) -> Vec<&'a memory::Buffer>;
}

impl<'a, T: 'a, I: IntoIterator<Item = &'a Buffer<T>>> Buffers<'a, T> for I {
    fn handles(self) -> Vec<&'a memory::Buffer> {
        self.into_iter().map(|buffer| &*buffer.raw).collect()
    }
}

// No buffer can have elements of `[u8]`, which shows the compiler that a tuple is none of the iterators above.
macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'a, $first, $($rest),*> Buffers<'a, [u8]> for (&'a Buffer<$first>, $(&'a Buffer<$rest>,)*) {
            #[expect(non_snake_case, reason = "the names of the types serve for the values")]
            fn handles(self) -> Vec<&'a memory::Buffer> {
                let ($first, $($rest,)*) = self;
                vec![&*$first.raw, $(&*$rest.raw),*]
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
