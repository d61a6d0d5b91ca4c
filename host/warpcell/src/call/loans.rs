//! The tensors that the running call has borrowed.

use warpcell_core::{Buffer, Scope};
use warpcell_device::Result;

use crate::data::{DeviceArray, Tensor};

struct Loan {
    tensor: Tensor,
    buffer: Buffer,
    is_in_place: bool,
    /// For a copy that shares bytes with another loan: those that it began with, so that only its own changes are written back.
    original: Option<Vec<u8>>,
}

impl Loan {
    fn keep_original(&mut self, scope: &mut Scope) -> Result<()> {
        if !self.is_in_place && self.original.is_none() {
            self.original = Some(scope.download(&scope.main_stream(), &self.buffer)?);
        }
        Ok(())
    }

    fn needs_writing_back(&self) -> bool {
        !self.is_in_place && self.buffer.may_have_changed()
    }
}

#[derive(Default)]
pub(crate) struct Loans(Vec<Loan>);

impl Loans {
    pub fn add(
        &mut self,
        scope: &mut Scope,
        name: &str,
        tensor: &Tensor,
        writable: bool,
    ) -> Result<DeviceArray> {
        let (buffer, is_in_place) = tensor.lend(scope, name, writable)?;
        let tensor = if writable { tensor.clone() } else { tensor.clone().read_only() };
        let array = DeviceArray {
            buffer: buffer.clone(),
            dtype: tensor.dtype(),
            shape: tensor.shape().to_vec(),
        };
        let mut loan = Loan { tensor, buffer, is_in_place, original: None };
        for other in self.0.iter_mut().filter(|_| writable) {
            if other.tensor.is_writable() && other.tensor.overlaps(&loan.tensor) {
                other.keep_original(scope)?;
                loan.keep_original(scope)?;
            }
        }
        self.0.push(loan);
        Ok(array)
    }

    /// The part of a lent tensor that an array is, if it is one.
    pub fn part(&self, array: &DeviceArray) -> Option<Result<Tensor>> {
        let loan = self.0.iter().find(|loan| loan.buffer.id() == array.buffer.id())?;
        Some(loan.tensor.view(array.buffer.offset(), array.dtype, &array.shape))
    }

    pub fn will_write_back(&self) -> bool {
        self.0.iter().any(Loan::needs_writing_back)
    }

    /// Copies back those that the device could not reach: all, or none.
    pub fn write_back(&self, scope: &mut Scope) -> Result<()> {
        let copies = self.0.iter().filter(|loan| loan.needs_writing_back());
        let changed =
            copies.map(|loan| Ok((loan, scope.download(&scope.main_stream(), &loan.buffer)?)));
        changed
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .for_each(|(loan, bytes)| loan.tensor.write_back(&bytes, loan.original.as_deref()));
        scope.note_copies_written_back();
        Ok(())
    }
}

/// Ends a call and its loans, however it went. If the instance has ended, the cause comes second.
pub(crate) fn end_call<T>(
    scope: &mut Scope,
    stream: Option<&crate::Stream>,
    result: Result<T>,
) -> (Result<T>, Result<()>) {
    let health = scope.drain();
    if let (Err(_), Some(stream)) = (&health, stream) {
        // Work that was stopped may still be running. The first failure is the one to report.
        drop(stream.join(scope));
    }
    let changed_loans = scope.end_loans().into();
    scope.end_call();
    (
        health
            .clone()
            .and(result)
            .map_err(|error| warpcell_device::Error { changed_loans, ..error }),
        health,
    )
}
