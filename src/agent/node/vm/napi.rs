//! The little of Node-API that the agent uses.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex};

use super::{Hooks, Isolate};
use crate::agent::guard::guarded;
use crate::agent::symbols::{function, functions};
use crate::support::lock;

type Raw = *mut c_void;
type Native = extern "C" fn(Raw, Raw) -> Raw;
type Finalize = extern "C" fn(Raw, Raw, Raw);
type Deliver = extern "C" fn(Raw, Raw, Raw, Raw);

/// This is the status `napi_closing`.
const CLOSING: c_int = 16;

functions! {
    struct Api;
    create_function: fn(Raw, *const c_char, usize, Native, Raw, *mut Raw) -> c_int = "napi_create_function";
    create_object: fn(Raw, *mut Raw) -> c_int = "napi_create_object";
    create_string: fn(Raw, *const u8, usize, *mut Raw) -> c_int = "napi_create_string_utf8";
    get_string: fn(Raw, Raw, *mut u8, usize, *mut usize) -> c_int = "napi_get_value_string_utf8";
    get_bool: fn(Raw, Raw, *mut bool) -> c_int = "napi_get_value_bool";
    get_element: fn(Raw, Raw, u32, *mut Raw) -> c_int = "napi_get_element";
    set_property: fn(Raw, Raw, *const c_char, Raw) -> c_int = "napi_set_named_property";
    get_arguments: fn(Raw, Raw, *mut usize, *mut Raw, *mut Raw, *mut Raw) -> c_int = "napi_get_cb_info";
    call: fn(Raw, Raw, Raw, usize, *const Raw, *mut Raw) -> c_int = "napi_call_function";
    run_script: fn(Raw, Raw, *mut Raw) -> c_int = "napi_run_script";
    clear_exception: fn(Raw, *mut Raw) -> c_int = "napi_get_and_clear_last_exception";
    version: fn(Raw, *mut *const u32) -> c_int = "napi_get_node_version";
    create_queue: fn(Raw, Raw, Raw, Raw, usize, usize, Raw, Finalize, Raw, Deliver, *mut usize) -> c_int =
        "napi_create_threadsafe_function";
    unref_queue: fn(Raw, usize) -> c_int = "napi_unref_threadsafe_function";
    push: fn(usize, Raw, c_int) -> c_int = "napi_call_threadsafe_function";
    release_queue: fn(usize, c_int) -> c_int = "napi_release_threadsafe_function";
}

/// Stands for a thread of JavaScript during one call from it.
#[derive(Clone, Copy)]
pub(crate) struct Env<'a> {
    api: &'static Api,
    raw: Raw,
    pub isolate: Isolate,
    call: PhantomData<&'a ()>,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Value<'a>(Raw, PhantomData<&'a ()>);

/// JavaScript can call an implementation of this as a function. Missing arguments are `undefined`.
pub(crate) trait Call {
    fn call<'a>(env: Env<'a>, arguments: [Value<'a>; 2]) -> Option<Value<'a>>;
}

impl<'a> Env<'a> {
    /// Runs `work`, and leaves no exception or panic behind it.
    ///
    /// # Safety
    /// Node must be calling with this `napi_env`.
    unsafe fn enter<T>(raw: Raw, work: impl FnOnce(Self) -> Option<T>) -> Option<T> {
        let api = Api::get()?;
        // SAFETY: the caller vouches for the call.
        let isolate = unsafe { Isolate::current() }?;
        let result = guarded(|| {
            work(Self {
                api,
                raw,
                isolate,
                call: PhantomData,
            })
        });
        // SAFETY: Node is still calling with this `napi_env`.
        unsafe { (api.clear_exception)(raw, &mut null_mut()) };
        result.flatten()
    }

    /// Gives the addon's `exports` one function.
    ///
    /// # Safety
    /// Node must be calling to register the addon, with these two.
    pub(crate) unsafe fn export<C: Call>(raw: Raw, exports: Raw, name: &CStr) {
        // SAFETY: the caller vouches for both.
        unsafe {
            Self::enter(raw, |env| {
                Some((env.api.set_property)(
                    raw,
                    exports,
                    name.as_ptr(),
                    env.function::<C>()?.0,
                ))
            })
        };
    }

    fn made(self, make: impl FnOnce(*mut Raw) -> c_int) -> Option<Value<'a>> {
        let mut value = null_mut();
        (make(&mut value) == 0).then_some(Value(value, PhantomData))
    }

    pub(crate) fn function<C: Call>(self) -> Option<Value<'a>> {
        let make = self.api.create_function;
        let name = c"heaptop";
        // SAFETY: the name has this length, and the library stays loaded.
        self.made(|out| unsafe {
            make(
                self.raw,
                name.as_ptr(),
                name.count_bytes(),
                called::<C>,
                null_mut(),
                out,
            )
        })
    }

    pub(crate) fn string(self, text: &str) -> Option<Value<'a>> {
        // SAFETY: Node copies the bytes.
        self.made(|out| unsafe {
            (self.api.create_string)(self.raw, text.as_ptr(), text.len(), out)
        })
    }

    pub(crate) fn text_of(self, value: Value) -> Option<String> {
        let mut length = 0;
        // SAFETY: with no buffer Node gives the length; then it writes that many bytes and a zero.
        unsafe {
            if (self.api.get_string)(self.raw, value.0, null_mut(), 0, &mut length) != 0 {
                return None;
            }
            let mut bytes = vec![0; length + 1];
            (self.api.get_string)(
                self.raw,
                value.0,
                bytes.as_mut_ptr(),
                bytes.len(),
                &mut length,
            );
            Some(String::from_utf8_lossy(&bytes[..length]).into_owned())
        }
    }

    /// # Safety
    /// `handle` must be a `v8::Local` of this call, which is what a `napi_value` is.
    pub(super) unsafe fn text_at(self, handle: usize) -> Option<String> {
        self.text_of(Value(handle as Raw, PhantomData))
    }

    pub(crate) fn is_true(self, value: Value) -> bool {
        let mut truth = false;
        // SAFETY: Node checks the value's type.
        unsafe { (self.api.get_bool)(self.raw, value.0, &mut truth) == 0 && truth }
    }

    pub(crate) fn element(self, list: Value, index: u32) -> Option<Value<'a>> {
        // SAFETY: Node checks the value's type.
        self.made(|out| unsafe { (self.api.get_element)(self.raw, list.0, index, out) })
    }

    pub(crate) fn evaluate(self, script: &str) -> Option<Value<'a>> {
        let script = self.string(script)?;
        // SAFETY: the value is of this call.
        self.made(|out| unsafe { (self.api.run_script)(self.raw, script.0, out) })
    }

    pub(crate) fn call(self, function: Value, arguments: &[Value]) -> Option<Value<'a>> {
        let count = arguments.len();
        let first = arguments.as_ptr().cast();
        // SAFETY: a `Value` is a `napi_value`, and Node checks that the function is one.
        self.made(|out| unsafe {
            (self.api.call)(self.raw, function.0, function.0, count, first, out)
        })
    }

    /// Makes an object, and gives the address of the handle that has its address.
    pub(crate) fn newest_object(self) -> Option<u64> {
        // SAFETY: this takes nothing but the env.
        self.made(|out| unsafe { (self.api.create_object)(self.raw, out) })
            .map(|value| value.0 as u64)
    }

    /// Makes a global handle and gives it up again. Its place stays among V8's other handles.
    pub(crate) fn place_of_a_global_handle(self) -> Option<u64> {
        const NAME: &str = "_ZN2v812api_internal18GlobalizeReferenceEPNS_8internal7Isolate";
        type Globalize = unsafe extern "C" fn(u64, u64) -> u64;
        let local = self.newest_object()?;
        // SAFETY: Node 20 takes the local handle, and later versions take the object in it. The
        // handle is of this call, and the new one is disposed of before anything can use it.
        unsafe {
            let dispose: unsafe extern "C" fn(u64) =
                function("_ZN2v812api_internal13DisposeGlobalEPm")?;
            let place = match function::<Globalize>(&format!("{NAME}Em")) {
                Some(globalize) => globalize(self.isolate.address(), *(local as *const u64)),
                None => {
                    function::<Globalize>(&format!("{NAME}EPm"))?(self.isolate.address(), local)
                }
            };
            dispose(place);
            Some(place)
        }
    }

    pub(crate) fn major_version(self) -> Option<u32> {
        let mut version = std::ptr::null();
        // SAFETY: Node gives a static struct that begins with that number.
        unsafe { ((self.api.version)(self.raw, &mut version) == 0).then(|| *version) }
    }
}

extern "C" fn called<C: Call>(raw: Raw, info: Raw) -> Raw {
    // SAFETY: Node is calling, and fills as many arguments as it is asked for.
    let result = unsafe {
        Env::enter(raw, |env| {
            let mut count = 2;
            let mut given = [null_mut(); 2];
            let get = env.api.get_arguments;
            if get(
                raw,
                info,
                &mut count,
                given.as_mut_ptr(),
                null_mut(),
                null_mut(),
            ) != 0
            {
                return None;
            }
            C::call(env, given.map(|given| Value(given, PhantomData))).map(|value| value.0)
        })
    };
    result.unwrap_or(null_mut())
}

/// A thread of JavaScript runs these for other threads, when its event loop turns.
pub(crate) trait TaskRunner: Hooks + Send + Sync + Sized {
    fn task_queue(&self) -> &ThreadSafeFunction;
    fn run(self: &Arc<Self>, env: Env, function: Value, task: u8);
    /// This is called once, after [`ThreadSafeFunction::close`] or when the thread ends. No
    /// JavaScript can run then.
    fn end(self: &Arc<Self>, isolate: Option<Isolate>);
}

/// Wraps a thread-safe function of Node-API until Node frees it.
#[derive(Default)]
pub(crate) struct ThreadSafeFunction(Mutex<Option<usize>>);

impl ThreadSafeFunction {
    /// `owner` hears of collections for as long as this is open. It does not keep the event loop alive.
    pub(crate) fn open<E: TaskRunner>(env: Env, function: Value, owner: Arc<E>) -> Option<()> {
        let name = env.string("heaptop")?;
        let mut queue = 0;
        let create = env.api.create_queue;
        let data = Arc::into_raw(owner.clone()) as Raw;
        // SAFETY: both callbacks take `data` for what it is, and `finalize` gives the reference back.
        unsafe {
            let end = finalize::<E>;
            let run = deliver::<E>;
            let status = create(
                env.raw,
                function.0,
                null_mut(),
                name.0,
                0,
                1,
                data,
                end,
                data,
                run,
                &mut queue,
            );
            if status != 0 {
                return None;
            }
            (env.api.unref_queue)(env.raw, queue);
        }
        *lock(&owner.task_queue().0) = Some(queue);
        env.isolate.hook(owner);
        Some(())
    }

    /// This never waits, since the queue has no bound.
    pub(crate) fn send(&self, task: u8) {
        let mut queue = lock(&self.0);
        if let Some((api, open)) = Api::get().zip(*queue) {
            // SAFETY: `finalize` takes this lock before Node frees the queue.
            let status = unsafe { (api.push)(open, usize::from(task) as Raw, 0) };
            // With that status, Node has already released our reference.
            queue.take_if(|_| status == CLOSING);
        }
    }

    /// The tasks that were sent still run.
    pub(crate) fn close(&self) {
        let mut queue = lock(&self.0);
        if let Some((api, open)) = Api::get().zip(queue.take()) {
            // SAFETY: `finalize` takes this lock before Node frees the queue, and we release our
            // reference only once.
            unsafe { (api.release_queue)(open, 0) };
        }
    }
}

extern "C" fn deliver<E: TaskRunner>(raw: Raw, function: Raw, data: Raw, task: Raw) {
    // With no env, Node is only emptying the queue, and has called `finalize`.
    if !raw.is_null() {
        // SAFETY: Node is calling, and holds the reference in `data`, which is only borrowed here.
        unsafe {
            let owner = std::mem::ManuallyDrop::new(Arc::from_raw(data.cast::<E>()));
            Env::enter(raw, |env| {
                owner.run(env, Value(function, PhantomData), task as u8);
                Some(())
            })
        };
    }
}

extern "C" fn finalize<E: TaskRunner>(_: Raw, data: Raw, _: Raw) {
    // SAFETY: Node calls this once, on the isolate's thread, with the reference that `open` gave it.
    let (owner, isolate) = unsafe { (Arc::from_raw(data.cast::<E>()), Isolate::current()) };
    lock(&owner.task_queue().0).take();
    if let Some(isolate) = isolate {
        // SAFETY: `open` hooked it, and Node calls from its event loop.
        unsafe { isolate.unhook(&owner) };
    }
    guarded(|| owner.end(isolate));
}
