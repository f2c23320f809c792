//! Opens a `v8::HandleScope` where Node has not opened one for us.

use std::ffi::{CStr, c_char, c_int};

use crate::agent::symbols::functions;

/// The V8 of Node 26 has its scopes inline. Each addon for it has this offset of its
/// `HandleScopeData` in an isolate compiled in, so it cannot change within that version.
const INLINE: (&str, usize) = ("14.6.", 560);

functions! {
    struct Exported;
    open: fn(*mut [usize; 16], usize) = "_ZN2v811HandleScopeC1EPNS_7IsolateE";
    close: fn(*mut [usize; 16]) = "_ZN2v811HandleScopeD1Ev";
}

functions! {
    struct Parts;
    version: fn() -> *const c_char = "_ZN2v82V810GetVersionEv";
    delete_extensions: fn(*const [usize; 16], usize) = "_ZN2v811HandleScope16DeleteExtensionsEPNS_7IsolateE";
}

#[repr(C)]
struct ScopeData {
    next: usize,
    limit: usize,
    level: c_int,
}

#[derive(Clone, Copy)]
pub(super) struct HandleScopes(Way);

#[derive(Clone, Copy)]
enum Way {
    Exported(&'static Exported),
    Inline(&'static Parts),
}

impl HandleScopes {
    /// Returns `None` for a build whose scopes heaptop does not know.
    pub(super) fn get() -> Option<Self> {
        if let Some(exported) = Exported::get() {
            return Some(Self(Way::Exported(exported)));
        }
        let parts = Parts::get()?;
        // SAFETY: the call returns a static C string.
        let version = unsafe { CStr::from_ptr((parts.version)()) }.to_bytes();
        (version.starts_with(INLINE.0.as_bytes())).then_some(Self(Way::Inline(parts)))
    }

    /// # Safety
    /// This must be the isolate's thread, at a point where V8's API may be used. `work` must not
    /// panic.
    pub(super) unsafe fn within(self, isolate: usize, work: impl FnOnce()) {
        match self.0 {
            // SAFETY: the array has room for a scope, and does not move while that is open.
            Way::Exported(api) => unsafe {
                let mut scope = [0; _];
                (api.open)(&mut scope, isolate);
                work();
                (api.close)(&mut scope);
            },
            // SAFETY: the version has its data there. Closing gives back the handles of `work`, and
            // any blocks that V8 has added for them.
            Way::Inline(parts) => unsafe {
                let data = (isolate + INLINE.1) as *mut ScopeData;
                let before = data.read();
                (*data).level += 1;
                work();
                (*data).level -= 1;
                (*data).next = before.next;
                if (&raw mut (*data).limit).replace(before.limit) != before.limit {
                    // It is a method of the scope, and uses only the isolate.
                    (parts.delete_extensions)(&[0; _], isolate);
                }
            },
        }
    }
}
