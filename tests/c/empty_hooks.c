/* Hooks on CPython's allocators that only pass each call on. They show what any such hook costs. */
#include <stddef.h>

typedef struct {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
} Allocator;

void PyMem_GetAllocator(int domain, Allocator *allocator);
void PyMem_SetAllocator(int domain, Allocator *allocator);

/* The domains of buffers and of objects have the same allocator. */
enum { BUFFERS = 1, OBJECTS = 2 };
static Allocator inner;

static void *hook_malloc(void *context, size_t size) { return inner.malloc(context, size); }
static void *hook_calloc(void *context, size_t count, size_t size) { return inner.calloc(context, count, size); }
static void *hook_realloc(void *context, void *block, size_t size) { return inner.realloc(context, block, size); }
static void hook_free(void *context, void *block) { inner.free(context, block); }

static void set(Allocator *allocator) {
    PyMem_SetAllocator(BUFFERS, allocator);
    PyMem_SetAllocator(OBJECTS, allocator);
}

void install(void) {
    PyMem_GetAllocator(OBJECTS, &inner);
    set(&(Allocator){inner.context, hook_malloc, hook_calloc, hook_realloc, hook_free});
}

void uninstall(void) { set(&inner); }
