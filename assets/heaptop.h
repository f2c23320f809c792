/* The heaptop probe: exact heap statistics for a runtime written in C or C++.
 * Generated from src/probe/c. docs/instrumenting.md is the guide.
 *
 * No call waits for a monitor or unwinds. A NULL handle is ignored, and a broken rule is counted
 * and shown. Strings are UTF-8, and are copied. With HEAPTOP_OFF defined, every call is nothing
 * and there is no library to link.
 */
#ifndef HEAPTOP_H
#define HEAPTOP_H

#include <stdbool.h>
#include <stdint.h>

// For `heaptop_heap_new`: there is a new and an old space, and promotions are reported.
#define HEAPTOP_SPACES (1 << 0)

// Show size histograms.
#define HEAPTOP_SIZES (1 << 1)

// An `age` is the `heaptop_birth_stamp` of the object's allocation. Gives generations too.
#define HEAPTOP_BIRTH_STAMPS (1 << 2)

// An `age` is how many collections have tested the object and kept it. It may stop at 7.
#define HEAPTOP_COUNTED_AGES (1 << 3)

// The collector calls `heaptop_spare`.
#define HEAPTOP_OVER_ALLOCATION (1 << 4)

// The collector calls `heaptop_count_subtype`.
#define HEAPTOP_SUBTYPES (1 << 5)

// In the new space every death is reported, in place of every survivor.
#define HEAPTOP_NEW_REPORTS_DEATHS (1 << 6)

// The same for the old space.
#define HEAPTOP_OLD_REPORTS_DEATHS (1 << 7)

// The runtime polls `heaptop_take_collection_request`.
#define HEAPTOP_COLLECTS_ON_REQUEST (1 << 8)

// A `space` that every collection tests. A heap with one space has only this.
#define HEAPTOP_NEW 0

// A `space` that only major collections test.
#define HEAPTOP_OLD 1

// A `kind` of collection that tests the new space.
#define HEAPTOP_MINOR 0

// A `kind` of collection that tests the whole heap.
#define HEAPTOP_MAJOR 1

// A `trigger`: an allocation by the thread that begins the collection.
#define HEAPTOP_BY_ALLOCATION 0

// A `trigger`: anything else in the program.
#define HEAPTOP_BY_PROGRAM 1

// A `trigger`: a monitor's request.
#define HEAPTOP_BY_MONITOR 2

// For `heaptop_set`: how long the program stood still, if not from the beginning to the finish.
#define HEAPTOP_PAUSE_NS 0

// The runtime's own total of what is in the heap after the collection, in bytes.
#define HEAPTOP_USED 1

// The same before it.
#define HEAPTOP_USED_BEFORE 2

// What the heap can hold without growing.
#define HEAPTOP_CAPACITY 3

// What it may grow to.
#define HEAPTOP_LIMIT 4

// The bytes that are ready to be allocated.
#define HEAPTOP_FREE 5

// How many pages the heap has.
#define HEAPTOP_PAGES 6

// For `heaptop_read` and `heaptop_clear`: all threads, exited ones included.
#define HEAPTOP_ALL_THREADS 0

// A `counter`.
#define HEAPTOP_ALLOCATED_OBJECTS 0

// A `counter`.
#define HEAPTOP_ALLOCATED_BYTES 1

// A `counter`: freed by the thread, or found dead by collections that it began.
#define HEAPTOP_FREED_OBJECTS 2

// A `counter`: the same in bytes.
#define HEAPTOP_FREED_BYTES 3

// A `counter`: collections begun with `HEAPTOP_BY_ALLOCATION`.
#define HEAPTOP_COLLECTIONS_TRIGGERED 4

// A `counter`.
#define HEAPTOP_CLASSES_INITIALIZED 5

// A `counter`: the time that took.
#define HEAPTOP_CLASS_INIT_NS 6

// A collection under way. Several threads may call `heaptop_marker_new` on it at once.
typedef struct heaptop_collection heaptop_collection;

// One heap. Any thread may use it.
typedef struct heaptop_heap heaptop_heap;

// Where one thread of a collection reports objects.
typedef struct heaptop_marker heaptop_marker;

// The probe of one process.
typedef struct heaptop_probe heaptop_probe;

// One thread's handle on a heap. One thread at a time may use it.
typedef struct heaptop_thread heaptop_thread;

#ifndef HEAPTOP_OFF

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Starts counting. The screen shows `program` and `runtime` as they are.
heaptop_probe *heaptop_start(const char *program, const char *runtime);

// Lets monitors of the same user, and root, attach. Returns 0 or an `errno`; counting goes on.
int heaptop_listen(const heaptop_probe *probe);

// Sends the last records, says goodbye to the monitors, and frees `probe`.
void heaptop_stop(heaptop_probe *probe);

// Adds a heap. `measures` is a sum of `HEAPTOP_SPACES` and its fellows. `max_classes` may be 0 for
// 65,536. The first heap is the one that monitors show by default.
heaptop_heap *heaptop_heap_new(const heaptop_probe *probe, const char *name, uint32_t measures, uint32_t max_classes);

// Frees the handle. Threads and collections of the heap stay good.
void heaptop_heap_free(heaptop_heap *heap);

// Registers a class, at any time, and returns its id. `fixed_size` is 0 if its objects differ.
uint32_t heaptop_class(const heaptop_heap *heap, const char *name, uint64_t fixed_size);

// Registers `name` as one value on an `axis` that divides a class, and returns its id.
uint32_t heaptop_subtype(const heaptop_heap *heap, uint32_t class_id, const char *axis, const char *name);

// What to store in an object allocated now. It is the number of collections begun.
uint32_t heaptop_birth_stamp(const heaptop_heap *heap);

// Whether a monitor has asked for a major collection since the last call.
bool heaptop_take_collection_request(const heaptop_heap *heap);

// The value of `counter` now, counted from when it was last cleared for that `thread_id`.
uint64_t heaptop_read(const heaptop_heap *heap, uint64_t thread_id, uint32_t counter);

// Moves the zero of `heaptop_read` for one counter of one thread, or of all. Monitors don't see it.
void heaptop_clear(const heaptop_heap *heap, uint64_t thread_id, uint32_t counter);

// Writes each class's mean live tally over all major collections to `fd`. Returns 0 or an `errno`.
int heaptop_write_average(const heaptop_heap *heap, int fd);

// Registers a thread that allocates, frees or collects.
heaptop_thread *heaptop_thread_new(const heaptop_heap *heap, const char *name);

// Frees the handle. Nothing that the thread counted is lost.
void heaptop_thread_exit(heaptop_thread *thread);

// For `heaptop_read` and `heaptop_clear`, also after the thread's exit.
uint64_t heaptop_thread_id(const heaptop_thread *thread);

// Counts one object of a fixed-size class in the new space.
void heaptop_alloc(heaptop_thread *thread, uint32_t class_id);

// Counts one object of any class.
void heaptop_alloc_sized(heaptop_thread *thread, uint32_t class_id, uint64_t size, uint32_t space);

// For compiled code: `counters[class_id] += 1` does what `heaptop_alloc` does, with no call and no
// check of the id. Only this thread may write there, with plain 64-bit stores. The address holds
// until `heaptop_thread_exit`. It is NULL if the probe is off or out of memory.
uint64_t *heaptop_inline_counters(const heaptop_thread *thread);

// Counts a death that this thread brought about: a count reaching zero, an explicit free.
void heaptop_free(heaptop_thread *thread, uint32_t class_id, uint64_t size, uint32_t space, uint32_t age);

// Changes an object's size in place. Growth counts as allocated bytes, shrinkage as freed.
void heaptop_resize(heaptop_thread *thread, uint32_t class_id, uint64_t size, uint32_t space, uint64_t new_size);

// Counts a class that this thread took `nanos` to initialise.
void heaptop_class_initialized(heaptop_thread *thread, uint64_t nanos);

// Begins a collection, whose dead count for this thread. Call it, and `heaptop_finish`, while no
// thread is halfway through an allocation. What is allocated in between is live at age 0.
heaptop_collection *heaptop_begin(heaptop_thread *thread, uint32_t kind, uint32_t trigger, const char *cause);

// Tells one thing about the collection or the heap: `HEAPTOP_PAUSE_NS` and its fellows.
// What is not set shows as absent.
void heaptop_set(heaptop_collection *collection, uint32_t what, uint64_t value);

// Tells the size of one space after the collection, in bytes.
void heaptop_set_space(heaptop_collection *collection, uint32_t space, uint64_t used, uint64_t capacity);

// Ends the collection and frees the handle. Its markers must be done.
void heaptop_finish(heaptop_collection *collection);

// A reporter for one marking, copying or sweeping thread.
heaptop_marker *heaptop_marker_new(const heaptop_collection *collection);

// Hands in what the marker saw, and frees it.
void heaptop_marker_done(heaptop_marker *marker);

// Reports a survivor that stays in its space. Ignored where the space reports deaths.
void heaptop_live(heaptop_marker *marker, uint32_t class_id, uint64_t size, uint32_t space, uint32_t age);

// Reports a survivor that moves from the new space to the old, in place of `heaptop_live`.
void heaptop_promoted(heaptop_marker *marker, uint32_t class_id, uint64_t size, uint32_t age);

// Reports a dead object. Ignored where the space reports survivors.
void heaptop_dead(heaptop_marker *marker, uint32_t class_id, uint64_t size, uint32_t space, uint32_t age);

// Says that `bytes` of a survivor are unused capacity. Give the space that it ends up in.
void heaptop_spare(heaptop_marker *marker, uint32_t class_id, uint64_t bytes, uint32_t space);

// Counts a survivor under a sub-type too. Give the space that it ends up in.
void heaptop_count_subtype(heaptop_marker *marker, uint32_t subtype_id, uint64_t size, uint32_t space);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#else

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
static inline heaptop_probe *heaptop_start(const char *program, const char *runtime) { return 0; }
static inline int heaptop_listen(const heaptop_probe *probe) { return 0; }
static inline void heaptop_stop(heaptop_probe *probe) {}
static inline heaptop_heap *heaptop_heap_new(const heaptop_probe *probe, const char *name, uint32_t measures, uint32_t max_classes) { return 0; }
static inline void heaptop_heap_free(heaptop_heap *heap) {}
static inline uint32_t heaptop_class(const heaptop_heap *heap, const char *name, uint64_t fixed_size) { return 0; }
static inline uint32_t heaptop_subtype(const heaptop_heap *heap, uint32_t class_id, const char *axis, const char *name) { return 0; }
static inline uint32_t heaptop_birth_stamp(const heaptop_heap *heap) { return 0; }
static inline bool heaptop_take_collection_request(const heaptop_heap *heap) { return 0; }
static inline uint64_t heaptop_read(const heaptop_heap *heap, uint64_t thread_id, uint32_t counter) { return 0; }
static inline void heaptop_clear(const heaptop_heap *heap, uint64_t thread_id, uint32_t counter) {}
static inline int heaptop_write_average(const heaptop_heap *heap, int fd) { return 0; }
static inline heaptop_thread *heaptop_thread_new(const heaptop_heap *heap, const char *name) { return 0; }
static inline void heaptop_thread_exit(heaptop_thread *thread) {}
static inline uint64_t heaptop_thread_id(const heaptop_thread *thread) { return 0; }
static inline void heaptop_alloc(heaptop_thread *thread, uint32_t class_id) {}
static inline void heaptop_alloc_sized(heaptop_thread *thread, uint32_t class_id, uint64_t size, uint32_t space) {}
static inline uint64_t *heaptop_inline_counters(const heaptop_thread *thread) { return 0; }
static inline void heaptop_free(heaptop_thread *thread, uint32_t class_id, uint64_t size, uint32_t space, uint32_t age) {}
static inline void heaptop_resize(heaptop_thread *thread, uint32_t class_id, uint64_t size, uint32_t space, uint64_t new_size) {}
static inline void heaptop_class_initialized(heaptop_thread *thread, uint64_t nanos) {}
static inline heaptop_collection *heaptop_begin(heaptop_thread *thread, uint32_t kind, uint32_t trigger, const char *cause) { return 0; }
static inline void heaptop_set(heaptop_collection *collection, uint32_t what, uint64_t value) {}
static inline void heaptop_set_space(heaptop_collection *collection, uint32_t space, uint64_t used, uint64_t capacity) {}
static inline void heaptop_finish(heaptop_collection *collection) {}
static inline heaptop_marker *heaptop_marker_new(const heaptop_collection *collection) { return 0; }
static inline void heaptop_marker_done(heaptop_marker *marker) {}
static inline void heaptop_live(heaptop_marker *marker, uint32_t class_id, uint64_t size, uint32_t space, uint32_t age) {}
static inline void heaptop_promoted(heaptop_marker *marker, uint32_t class_id, uint64_t size, uint32_t age) {}
static inline void heaptop_dead(heaptop_marker *marker, uint32_t class_id, uint64_t size, uint32_t space, uint32_t age) {}
static inline void heaptop_spare(heaptop_marker *marker, uint32_t class_id, uint64_t bytes, uint32_t space) {}
static inline void heaptop_count_subtype(heaptop_marker *marker, uint32_t subtype_id, uint64_t size, uint32_t space) {}
#pragma GCC diagnostic pop

#endif  // HEAPTOP_OFF
#endif  // HEAPTOP_H
