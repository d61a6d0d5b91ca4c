//! Pointers inside structs and tables. The host writes each, and grants its view to the launch.

use std::ops::Range;

use warpcell_device::{Kind, Result, View, ensure};
use warpcell_ptx::fence::Reach;

use crate::{Buffer, Fields, Scope, Stream};

/// With those of the tables that it points to. Each launch looks at them all.
const MAX_VIEWS: usize = 4096;

pub(crate) struct Table {
    pub members: Vec<Buffer>,
    /// Where its two directories lie in the allocation, past every view of it: that of all members, and
    /// that of the writable ones.
    directories: [Range<u64>; 2],
}

impl Table {
    pub fn directories(&self, view: &View) -> [View; 2] {
        [false, true].map(|writable| {
            let range = &self.directories[usize::from(writable)];
            View { offset: range.start, size: range.end - range.start, writable, ..view.clone() }
        })
    }
}

pub(crate) fn check_view_count(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_VIEWS,
        InvalidArgument,
        "{count} views or more pass the limit of {MAX_VIEWS} in pointer tables"
    );
    Ok(())
}

impl Scope {
    pub fn allocate_table(&mut self, stream: &Stream, contents: &Fields<'_>) -> Result<Buffer> {
        stream.queue()?;
        let mut members = Vec::new();
        for (_, buffer) in &contents.pointers {
            members.push((*buffer).clone());
            members.extend(buffer.table().iter().flat_map(|table| &table.members).cloned());
            check_view_count(members.len())?;
        }
        let views: Vec<View> = members.iter().map(Buffer::for_reading).collect::<Result<_>>()?;
        let mut bytes = vec![0; contents.bytes.len()];
        contents.write(&mut bytes)?;
        let directories = [false, true].map(|must_be_writable| {
            let listed = views.iter().filter(|view| view.writable || !must_be_writable);
            bytes.resize(bytes.len().next_multiple_of(16), 0);
            let start = bytes.len() as u64;
            bytes.extend(Reach::directory(
                listed.map(|view| view.address()..view.address() + view.size),
            ));
            start..bytes.len() as u64
        });
        // The host's list of members is charged to it too.
        let whole =
            self.allocate(stream, Kind::Device, (bytes.len() + size_of_val(&*members)) as u64)?;
        self.upload(stream, &whole, 0, &bytes)?;
        // Another stream may use it at once, and waits only for what comes before this.
        self.synchronize(stream)?;
        whole.allocation.table.get_or_init(|| Table { members, directories });
        whole.view(0, contents.bytes.len() as u64)?.read_only()
    }
}
