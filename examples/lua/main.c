/* Stock Lua 5.4, instrumented through its allocator hook: `lua-heaptop SCRIPT`.
 * docs/instrumenting.md has the command that builds it.
 *
 * Lua frees each block through the hook, so this heap reports deaths. Lua does not say when it
 * collects, so its own pacing is stopped and full collections are run from here.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "heaptop.h"

/* For a new object Lua passes its type in place of an old size. The rest are parts of objects. */
enum { UPVALUE = LUA_NUMTYPES, PROTOTYPE, KINDS };
static const char *const NAMES[KINDS] = {
    [LUA_TNIL] = "(table parts, stacks, code)",
    [LUA_TSTRING] = "string",
    [LUA_TTABLE] = "table",
    [LUA_TFUNCTION] = "function",
    [LUA_TUSERDATA] = "userdata",
    [LUA_TTHREAD] = "thread",
    [UPVALUE] = "upvalue",
    [PROTOTYPE] = "prototype",
};

/* Goes before each block, since Lua says nothing of a block's type when it frees it. */
typedef union {
    struct {
        uint32_t class_id, birth_stamp;
    };
    max_align_t alignment;
} Header;

static heaptop_heap *heap;
static heaptop_thread *thread;
static uint32_t classes[KINDS];
static size_t threshold = 1 << 20;

static void *allocate(void *unused, void *block, size_t old_size, size_t size) {
    (void)unused;
    Header *header = block ? (Header *)block - 1 : NULL;
    if (size == 0) {
        if (header) heaptop_free(thread, header->class_id, old_size, HEAPTOP_NEW, header->birth_stamp);
        free(header);
        return NULL;
    }
    header = realloc(header, sizeof *header + size);
    if (!header) return NULL;
    if (block) {
        heaptop_resize(thread, header->class_id, old_size, HEAPTOP_NEW, size);
    } else {
        header->class_id = classes[old_size < KINDS && NAMES[old_size] ? old_size : LUA_TNIL];
        header->birth_stamp = heaptop_birth_stamp(heap);
        heaptop_alloc_sized(thread, header->class_id, size, HEAPTOP_NEW);
    }
    return header + 1;
}

static size_t bytes_in_use(lua_State *lua) {
    return (size_t)lua_gc(lua, LUA_GCCOUNT) * 1024 + (size_t)lua_gc(lua, LUA_GCCOUNTB);
}

static void collect(lua_State *lua, uint32_t trigger, const char *cause) {
    /* Within a finalizer Lua is collecting already, and refuses. */
    if (lua_gc(lua, LUA_GCCOUNT) < 0) return;
    heaptop_collection *collection = heaptop_begin(thread, HEAPTOP_MAJOR, trigger, cause);
    heaptop_set(collection, HEAPTOP_USED_BEFORE, bytes_in_use(lua));
    lua_gc(lua, LUA_GCCOLLECT);
    heaptop_set(collection, HEAPTOP_USED, bytes_in_use(lua));
    heaptop_finish(collection);
    threshold = 2 * bytes_in_use(lua) + (1 << 20);
}

static void safepoint(lua_State *lua, lua_Debug *unused) {
    (void)unused;
    if (heaptop_take_collection_request(heap)) collect(lua, HEAPTOP_BY_MONITOR, "asked for by heaptop");
    else if (bytes_in_use(lua) > threshold) collect(lua, HEAPTOP_BY_ALLOCATION, "heap doubled");
}

/* Stands in for `collectgarbage`, which is its upvalue, so that a script's own collections show. */
static int collectgarbage(lua_State *lua) {
    if (strcmp(luaL_optstring(lua, 1, "collect"), "collect") != 0) {
        return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
    }
    collect(lua, HEAPTOP_BY_PROGRAM, "collectgarbage()");
    lua_pushinteger(lua, 0);
    return 1;
}

int main(int argc, char **argv) {
    if (argc != 2) return fprintf(stderr, "usage: %s SCRIPT\n", argv[0]), 2;

    heaptop_probe *probe = heaptop_start(argv[1], LUA_RELEASE);
    uint32_t measures =
        HEAPTOP_NEW_REPORTS_DEATHS | HEAPTOP_SIZES | HEAPTOP_BIRTH_STAMPS | HEAPTOP_COLLECTS_ON_REQUEST;
    heap = heaptop_heap_new(probe, "main", measures, KINDS);
    for (int kind = 0; kind < KINDS; kind++) {
        if (NAMES[kind]) classes[kind] = heaptop_class(heap, NAMES[kind], 0);
    }
    thread = heaptop_thread_new(heap, "main");
    int error = heaptop_listen(probe);
    if (error) fprintf(stderr, "heaptop will not be able to attach: %s\n", strerror(error));

    lua_State *lua = lua_newstate(allocate, NULL);
    if (!lua) return fprintf(stderr, "out of memory\n"), 1;
    lua_gc(lua, LUA_GCSTOP);
    lua_sethook(lua, safepoint, LUA_MASKCOUNT, 1000);
    luaL_openlibs(lua);
    lua_getglobal(lua, "collectgarbage");
    lua_pushcclosure(lua, collectgarbage, 1);
    lua_setglobal(lua, "collectgarbage");

    int failed = luaL_dofile(lua, argv[1]);
    if (failed) fprintf(stderr, "%s\n", luaL_tolstring(lua, -1, NULL));
    collect(lua, HEAPTOP_BY_PROGRAM, "exit");
    heaptop_write_average(heap, STDERR_FILENO);

    lua_close(lua);
    heaptop_thread_exit(thread);
    heaptop_heap_free(heap);
    heaptop_stop(probe);
    return failed;
}
