use warpcell_device::{Code, Error};

use super::{Handle, Host, Plain, wit};

impl wit::errors::Host for Host {}

impl wit::errors::HostError for Host {
    fn failed(&mut self, message: String) -> Plain<Handle<Error>> {
        Ok(self.handles.add_error(Error::new(Code::PluginFailed, message))?)
    }

    fn bad_input(&mut self, message: String) -> Plain<Handle<Error>> {
        Ok(self.handles.add_error(Error::new(Code::BadInput, message))?)
    }

    fn waived(&mut self, reason: String) -> Plain<Handle<Error>> {
        Ok(self.handles.add_error(Error::new(Code::Waived, reason))?)
    }

    fn code(&mut self, this: Handle<Error>) -> Plain<String> {
        Ok(self.handles.get(&this)?.code.as_str().into())
    }

    fn message(&mut self, this: Handle<Error>) -> Plain<String> {
        Ok(self.handles.get(&this)?.message.clone())
    }

    fn add_context(&mut self, this: Handle<Error>, text: String) -> Plain<()> {
        let error = self.handles.get_mut(&this)?;
        *error = error.clone().context(text);
        Ok(())
    }

    fn drop(&mut self, this: Handle<Error>) -> Plain<()> {
        self.release(this)
    }
}
