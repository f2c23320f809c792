/* Uses the whole C API on one heap and breaks its rules on another, then waits for input to end. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heaptop.h"

static void by_the_rules(heaptop_heap *heap) {
    uint32_t pair = heaptop_class(heap, "Pair", 24), code = heaptop_class(heap, "Code", 0);
    uint32_t hot = heaptop_subtype(heap, code, "tier", "optimized");
    heaptop_thread *thread = heaptop_thread_new(heap, "jit");
    uint64_t *counters = heaptop_inline_counters(thread), id = heaptop_thread_id(thread);
    for (int i = 0; i < 1000 && counters; i++) counters[pair] += 1;
    heaptop_alloc(thread, pair);
    heaptop_alloc_sized(thread, code, 100, HEAPTOP_NEW);
    heaptop_resize(thread, code, 100, HEAPTOP_NEW, 300);
    heaptop_alloc_sized(thread, code, 5000, HEAPTOP_OLD);
    heaptop_class_initialized(thread, 1234);

    heaptop_collection *collection = heaptop_begin(thread, HEAPTOP_MAJOR, HEAPTOP_BY_ALLOCATION, "full");
    heaptop_marker *marker = heaptop_marker_new(collection);
    heaptop_live(marker, pair, 24, HEAPTOP_NEW, 0);
    heaptop_promoted(marker, code, 300, 0);
    heaptop_spare(marker, code, 40, HEAPTOP_OLD);
    heaptop_count_subtype(marker, hot, 300, HEAPTOP_OLD);
    heaptop_dead(marker, code, 5000, HEAPTOP_OLD, 0);
    heaptop_marker_done(marker);
    heaptop_set(collection, HEAPTOP_PAUSE_NS, 777);
    heaptop_set(collection, HEAPTOP_FREE, 0);
    heaptop_set(collection, HEAPTOP_PAGES, 3);
    heaptop_set_space(collection, HEAPTOP_OLD, 300, 8192);
    heaptop_finish(collection);
    heaptop_thread_exit(thread);

    heaptop_clear(heap, HEAPTOP_ALL_THREADS, HEAPTOP_ALLOCATED_OBJECTS);
    printf("%d %d %d\n", (int)heaptop_read(heap, HEAPTOP_ALL_THREADS, HEAPTOP_ALLOCATED_OBJECTS),
           (int)heaptop_read(heap, id, HEAPTOP_ALLOCATED_OBJECTS), (int)heaptop_read(heap, id, HEAPTOP_CLASS_INIT_NS));
}

static void against_the_rules(heaptop_heap *heap) {
    char *huge = calloc(1, (1 << 20) + 1);
    assert(huge);
    uint32_t long_name = heaptop_class(heap, memset(huge, 'x', 1 << 20), 8);
    uint32_t bad_name = heaptop_class(heap, "caf\xe9\x1b[2J", 8);
    free(huge);
    heaptop_thread *thread = heaptop_thread_new(heap, NULL);
    heaptop_alloc(NULL, long_name);
    heaptop_alloc(thread, long_name);
    heaptop_alloc(thread, bad_name);
    heaptop_alloc_sized(thread, 4000000000u, 64, 99);
    heaptop_free(thread, bad_name, UINT64_MAX, HEAPTOP_NEW, 0);
    heaptop_begin(thread, HEAPTOP_MINOR, HEAPTOP_BY_PROGRAM, "never finished");
    heaptop_finish(heaptop_begin(thread, HEAPTOP_MAJOR, HEAPTOP_BY_PROGRAM, NULL));
    heaptop_finish(NULL);
    heaptop_thread_exit(thread);
}

int main(void) {
    heaptop_probe *probe = heaptop_start("two heaps", "C");
    uint32_t all = HEAPTOP_SPACES | HEAPTOP_SIZES | HEAPTOP_COUNTED_AGES | HEAPTOP_OVER_ALLOCATION |
                   HEAPTOP_SUBTYPES | HEAPTOP_OLD_REPORTS_DEATHS;
    heaptop_heap *main_heap = heaptop_heap_new(probe, "main", all, 0);
    heaptop_heap *worker = heaptop_heap_new(probe, "worker", HEAPTOP_NEW_REPORTS_DEATHS, 0);
    against_the_rules(worker);
    if (heaptop_listen(probe) != 0) return 1;
    by_the_rules(main_heap);
    fflush(stdout);
    while (getchar() != EOF) {}
    heaptop_heap_free(main_heap);
    heaptop_heap_free(worker);
    heaptop_stop(probe);
    return 0;
}
