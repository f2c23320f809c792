// Prints the offsets of src/layouts/cpython/offsets.rs as this CPython's headers have them.
// A name that the headers of a version do not define is printed with a question mark.
#define Py_BUILD_CORE
#define NDEBUG
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_gc.h>
#include <stddef.h>
#include <stdio.h>
#include <structmember.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_object.h>
#endif
#if PY_MINOR_VERSION >= 12
#include <internal/pycore_obmalloc.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif

#define SHOW(name, value) printf(#name ": %zu\n", (size_t)(value))
#define FIELD(name, type, field) SHOW(name, offsetof(type, field))
#define SOME(name, type, field) printf(#name ": Some(%zu)\n", offsetof(type, field))
#define NONE(name) puts(#name ": None")
#define UNKNOWN(name) puts(#name ": ?")

static void show_types(void) {
    FIELD(type_name, PyTypeObject, tp_name);
    FIELD(type_basic_size, PyTypeObject, tp_basicsize);
    FIELD(type_item_size, PyTypeObject, tp_itemsize);
    FIELD(type_dealloc, PyTypeObject, tp_dealloc);
    FIELD(type_flags, PyTypeObject, tp_flags);
    FIELD(type_traverse, PyTypeObject, tp_traverse);
    FIELD(type_weak_list_offset, PyTypeObject, tp_weaklistoffset);
    FIELD(type_dict_offset, PyTypeObject, tp_dictoffset);
    FIELD(type_members, PyTypeObject, tp_members);
    FIELD(type_base, PyTypeObject, tp_base);
    FIELD(type_dict, PyTypeObject, tp_dict);
    FIELD(type_new, PyTypeObject, tp_new);
    FIELD(type_free, PyTypeObject, tp_free);
    FIELD(type_vectorcall, PyTypeObject, tp_vectorcall);
    FIELD(type_qualified_name, PyHeapTypeObject, ht_qualname);
    FIELD(type_cached_keys, PyHeapTypeObject, ht_cached_keys);
    FIELD(type_module, PyHeapTypeObject, ht_module);
    SHOW(member_size, sizeof(PyMemberDef));
    FIELD(member_kind, PyMemberDef, type);
    FIELD(member_offset, PyMemberDef, offset);
    SHOW(inittab_size, sizeof(struct _inittab));
    FIELD(inittab_function, struct _inittab, initfunc);
    FIELD(module_methods, PyModuleDef, m_methods);
}

static void show_objects(void) {
    FIELD(object_type, PyObject, ob_type);
    FIELD(object_length, PyVarObject, ob_size);
    FIELD(str_length, PyASCIIObject, length);
    FIELD(str_state, PyASCIIObject, state);
    SHOW(ascii_header, sizeof(PyASCIIObject));
    SHOW(unicode_header, sizeof(PyCompactUnicodeObject));
    FIELD(list_items, PyListObject, ob_item);
    FIELD(list_capacity, PyListObject, allocated);
    FIELD(set_used, PySetObject, used);
    FIELD(set_mask, PySetObject, mask);
    FIELD(set_table, PySetObject, table);
    FIELD(set_small_table, PySetObject, smalltable);
    SHOW(set_entry_size, sizeof(setentry));
    FIELD(function_qualified_name, PyFunctionObject, func_qualname);
    FIELD(function_code, PyFunctionObject, func_code);
    FIELD(function_closure, PyFunctionObject, func_closure);
    FIELD(weak_reference_callback, PyWeakReference, wr_callback);
    FIELD(bytearray_capacity, PyByteArrayObject, ob_alloc);
    FIELD(bytearray_bytes, PyByteArrayObject, ob_bytes);
}

static void show_dicts(void) {
    FIELD(dict_used, PyDictObject, ma_used);
    FIELD(dict_keys, PyDictObject, ma_keys);
    FIELD(dict_values, PyDictObject, ma_values);
#if PY_MINOR_VERSION >= 11
    FIELD(keys_size, PyDictKeysObject, dk_log2_size);
    FIELD(keys_usable, PyDictKeysObject, dk_usable);
    FIELD(keys_entries, PyDictKeysObject, dk_nentries);
    FIELD(keys_header, PyDictKeysObject, dk_indices);
#else
    UNKNOWN(keys_size), UNKNOWN(keys_usable), UNKNOWN(keys_entries), UNKNOWN(keys_header);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    static PyObject room[8];
#define BEFORE(name, pointer) SHOW(name, (char *)&room[4] - (char *)pointer(&room[4]))
#endif
#if PY_MINOR_VERSION == 11
    BEFORE(dict_before_object, _PyObject_ManagedDictPointer);
    BEFORE(values_before_object, _PyObject_ValuesPointer);
#elif PY_MINOR_VERSION == 12
    BEFORE(dict_before_object, _PyObject_DictOrValuesPointer);
    UNKNOWN(values_before_object);
#else
    UNKNOWN(dict_before_object), UNKNOWN(values_before_object);
#endif
}

static void show_memory(void) {
    SHOW(gc_header, sizeof(PyGC_Head));
    FIELD(gc_previous, PyGC_Head, _gc_prev);
    SHOW(gc_generation_size, sizeof(struct gc_generation));
#if PY_MINOR_VERSION >= 12
    SHOW(pool_size, POOL_SIZE);
    SHOW(pool_header, POOL_OVERHEAD);
    FIELD(pool_free_block, struct pool_header, freeblock);
    FIELD(pool_next_offset, struct pool_header, nextoffset);
    FIELD(pool_size_index, struct pool_header, szidx);
    FIELD(pool_last_offset, struct pool_header, maxnextoffset);
#else
    UNKNOWN(pool_size), UNKNOWN(pool_header), UNKNOWN(pool_size_index), UNKNOWN(pool_last_offset);
    UNKNOWN(pool_free_block), UNKNOWN(pool_next_offset);
#endif
}

static void show_frames(void) {
    FIELD(thread_interpreter, PyThreadState, interp);
#if PY_MINOR_VERSION == 10
    NONE(thread_c_frame);
    FIELD(current_frame, PyThreadState, frame);
    FIELD(frame_caller, PyFrameObject, f_back);
    FIELD(frame_code, PyFrameObject, f_code);
    FIELD(frame_locals, PyFrameObject, f_localsplus);
    FIELD(frame_instruction, PyFrameObject, f_lasti);
#else
    FIELD(frame_caller, _PyInterpreterFrame, previous);
    FIELD(frame_locals, _PyInterpreterFrame, localsplus);
#if PY_MINOR_VERSION <= 12
    SOME(thread_c_frame, PyThreadState, cframe);
    FIELD(current_frame, _PyCFrame, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_code);
    FIELD(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    NONE(thread_c_frame);
    FIELD(current_frame, PyThreadState, current_frame);
    FIELD(frame_code, _PyInterpreterFrame, f_executable);
    FIELD(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#endif
#if PY_MINOR_VERSION >= 12
    SOME(frame_owner, _PyInterpreterFrame, owner);
#else
    NONE(frame_owner);
#endif
}

static void show_code(void) {
    FIELD(code_flags, PyCodeObject, co_flags);
    FIELD(code_stack_size, PyCodeObject, co_stacksize);
    FIELD(code_names, PyCodeObject, co_names);
#if PY_MINOR_VERSION == 10
    FIELD(code_function, PyCodeObject, co_name);
    FIELD(code_local_names, PyCodeObject, co_varnames);
    SOME(code_cell_names, PyCodeObject, co_cellvars);
    SOME(code_free_names, PyCodeObject, co_freevars);
    FIELD(frame_top, PyFrameObject, f_stackdepth);
    NONE(generator_state), NONE(generator_frame), NONE(frame_object_frame);
#else
    FIELD(code_function, PyCodeObject, co_qualname);
    FIELD(code_local_names, PyCodeObject, co_localsplusnames);
    NONE(code_cell_names), NONE(code_free_names);
#if PY_MINOR_VERSION >= 14
    FIELD(frame_top, _PyInterpreterFrame, stackpointer);
#else
    FIELD(frame_top, _PyInterpreterFrame, stacktop);
#endif
    SOME(generator_state, PyGenObject, gi_frame_state);
    SOME(generator_frame, PyGenObject, gi_iframe);
    SOME(frame_object_frame, PyFrameObject, f_frame);
#endif
}

int main(void) {
    SHOW(minor, PY_MINOR_VERSION);
    show_types();
    show_objects();
    show_dicts();
    show_memory();
    show_frames();
    show_code();
}
