/* Finds a program's snapshot and loads it, and decides at the exit whether to replace it. */
#include "vm/snapshot/snapshot.h"

#include "vm/code/cache.h"
#include "vm/code/indirect.h"
#include "vm/code/layout.h"
#include "vm/linux/descriptors.h"
#include "vm/linux/signal_catch.h"
#include "vm/load/linker.h"
#include "vm/repeatable/fixed_addresses.h"
#include "vm/snapshot/awaited_modules.h"
#include "vm/snapshot/predicted_edges.h"
#include "vm/snapshot/snapshot_file.h"
#include "vm/tool.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>

/* Saving a block costs about a tenth of translating it. So a snapshot is replaced only for so many
 * new blocks, and for that share of those that it has. */
enum { FEWEST_NEW_BLOCKS = 256, KEPT_PER_NEW_BLOCK = 16 };
enum { SECONDS_BETWEEN_TOUCHES = 3600, ZONES_OF_A_PROCESS = 3 };

/* A copy, since the guest could write to the tool's. Its size is 0 if nothing is to be saved. */
static struct snapshot_folder folder;
static char name[24];
static uint64_t key;

/* What was loaded. The inode is that of the file that was found, whether or not it was any use. */
static uint64_t found_inode;
static int found_fd = -1;
static struct snapshot_header found_header;
static uint32_t loaded_blocks, loaded_generation;

static uint64_t vdso_address;

static void list_state(struct snapshot *snapshot) {
    SNAPSHOT_VALUE(snapshot, vdso_address);
    awaited_modules_snapshot(snapshot);
    if (ISA_HAS_SNAPSHOTS) {
        isa_snapshot_instructions(snapshot);
        predicted_edges_snapshot(snapshot);
    }
    layout_snapshot(snapshot);
    indirect_snapshot(snapshot);
    tool_snapshot(snapshot);
    cache_snapshot(snapshot);
}

/* The path may lead elsewhere after a chroot, and other users' processes must not trust it. */
static int open_folder(void) {
    struct stat status = {0};
    long fd = SYSCALL(openat, AT_FDCWD, folder.path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || (!SYSCALL(fstat, fd, &status) && status.st_dev == folder.device &&
                   status.st_ino == folder.inode && status.st_uid == SYSCALL(geteuid, 0)))
        return (int)fd;
    SYSCALL(close, fd);
    return -EACCES;
}

/* One interpreter runs many scripts, and a small one should not have to load a large one's code. So
 * the user's own command has a snapshot for each first operand. */
static void choose_name(const char *program, char *const *arguments, bool is_command) {
    uint64_t hash = snapshot_checksum(folder.name_seed + is_command, program, strlen(program));
    char *const *operand = arguments + (*arguments != NULL);
    while (*operand && **operand == '-')
        operand++;
    if (is_command && *operand)
        hash = snapshot_checksum(hash, *operand, strlen(*operand));
    format(name, sizeof name, "%lx", hash);
}

/* Returns a descriptor that is past the header, or a negative errno. */
static int open_snapshot(struct snapshot_header *header) {
    int directory = open_folder();
    if (directory < 0) {
        folder.largest_file = 0;
        return directory;
    }
    struct stat status = {0};
    struct timespec now = {0};
    int fd = (int)SYSCALL(openat, directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    SYSCALL(close, directory);
    if (fd < 0)
        return fd;
    SYSCALL(fstat, fd, &status);
    found_inode = status.st_ino;
    if (!snapshot_file_read_header(fd, header) || header->key != key) {
        SYSCALL(close, fd);
        return -EINVAL;
    }
    SYSCALL(clock_gettime, CLOCK_REALTIME, &now);
    if (now.tv_sec - SECONDS_BETWEEN_TOUCHES > status.st_mtime)
        SYSCALL(utimensat, fd, NULL, NULL, 0); /* simprof trims the folder by this time */
    return fd;
}

void snapshot_find(const struct vm_options *options, const char *program, char *const *arguments) {
    /* Whoever turns random addresses off expects the same ones in a first run and a second. */
    if (!ISA_HAS_SNAPSHOTS || !options->snapshots->largest_file ||
        SYSCALL(personality, UINT32_MAX) & ADDR_NO_RANDOMIZE)
        return;
    folder = *options->snapshots;
    /* The limit on the stack decides how much room the kernel leaves for it. */
    struct rlimit stack = {0};
    SYSCALL(prlimit64, 0, RLIMIT_STACK, NULL, &stack);
    key = snapshot_checksum(folder.key, &stack.rlim_cur, sizeof stack.rlim_cur);
    choose_name(program, arguments, options->is_command);
    found_fd = open_snapshot(&found_header);
}

/* The kernel maps downwards from the end of the runtime. If it has picked the very same address as
 * for the process that saved, it picks no others, and leaves the snapshot's free. */
bool snapshot_is_overlapped(void) {
    if (found_fd < 0 || (uintptr_t)__ehdr_start == found_header.runtime_address)
        return false;
    for (uint64_t i = 0; i < ZONES_OF_A_PROCESS; i++)
        if (*zone_of(&found_header.zones, (uintptr_t)_end - (i << ZONE_BITS)))
            return true;
    return false;
}

bool snapshot_start_cache(const struct vm_options *options) {
    const struct snapshot_header *header = &found_header;
    int fd = found_fd;
    bool has_cache = cache_init(options->code_cache_size, fd < 0 ? 0 : header->cache_address);
    if (fd >= 0 && has_cache && cache_address() == header->cache_address &&
        snapshot_file_read(fd, header, list_state, options->is_command)) {
        cache_adopt_snapshot((uintptr_t)__ehdr_start - header->runtime_address);
        tool_snapshot_loaded();
        loaded_blocks = cache_block_count();
        loaded_generation = cache.generation;
    }
    if (fd >= 0)
        SYSCALL(close, fd);
    if (folder.largest_file)
        awaited_modules_start();
    return has_cache;
}

/* The C library searches its modules by address, so their order shows in its counts. */
uint64_t snapshot_place_vdso(uint64_t address) {
    if (loaded_blocks && vdso_address)
        address = fixed_addresses_move_vdso(address, vdso_address);
    return vdso_address = address;
}

void snapshot_do_without(struct vm_thread *thread) {
    vm_lock(thread);
    if (loaded_blocks && cache.generation == loaded_generation)
        cache_flush(thread);
    folder.largest_file = 0;
    vm_unlock();
}

static bool is_worth_saving(uint32_t new_blocks) {
    return new_blocks >= greater(FEWEST_NEW_BLOCKS, loaded_blocks / KEPT_PER_NEW_BLOCK);
}

static bool may_keep(const struct vm_block *block) {
    return !block->checked && awaited_modules_keep(block) && tool_may_keep(block);
}

/* Which blocks are traced, and which are laid out, differs a little in every run. */
static uint32_t count_new_blocks(void) {
    uint32_t count = 0;
    for (uint32_t i = loaded_blocks; i < cache_block_count(); i++) {
        const struct vm_block *block = cache_block(i);
        count += !block->diverted && !block->traced && !block->layout && may_keep(block) &&
                 awaited_modules_will_return(block);
    }
    return count;
}

static bool is_not_awaited(uint64_t target, const void *unused) {
    (void)unused;
    return !awaited_modules_hold(target);
}

/* Puts all other blocks out of use. Returns false if that leaves too little, or cannot be done. */
static bool drop_the_rest(void) {
    uint32_t dropped = 0;
    for (uint32_t i = 0; i < cache_block_count(); i++) {
        struct vm_block *block = cache_block(i);
        if (!may_keep(block)) {
            if (!cache_try_divert(block))
                return false;
            block->changed = true;
        }
        dropped += block->diverted;
    }
    indirect_forget_where(is_not_awaited, NULL);
    if (ISA_HAS_SNAPSHOTS)
        predicted_edges_mark_all();
    return dropped <= cache_block_count() / 2;
}

/* Writing past the limit on a file's size would raise a signal. */
static bool has_room_for(uint64_t size) {
    struct rlimit limit = {0};
    SYSCALL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    return size <= folder.largest_file && size <= limit.rlim_cur;
}

/* Processes of one program often run side by side, and one snapshot from them all is enough. */
static bool another_has_saved(int directory, uint64_t size) {
    struct stat status = {0};
    return !SYSCALL(newfstatat, directory, name, &status, AT_SYMLINK_NOFOLLOW) &&
           status.st_ino != found_inode && (uint64_t)status.st_size > size - size / 4;
}

/* Returns the file to write, or a negative errno if another process is writing it. */
static int open_next_file(int directory, const char *next_name) {
    int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int fd = (int)SYSCALL(openat, directory, next_name, flags, S_IRUSR | S_IWUSR);
    if (fd < 0 || !SYSCALL(flock, fd, LOCK_EX | LOCK_NB))
        return fd;
    SYSCALL(close, fd);
    return -EBUSY;
}

static bool write_file(int fd) {
    struct snapshot_header header = {
        .key = key, .cache_address = cache_address(), .runtime_address = (uintptr_t)__ehdr_start};
    *zone_of(&header.zones, cache_address()) = *zone_of(&header.zones, vdso_address) = true;
    awaited_modules_add_zones(&header.zones);
    return !SYSCALL(fchmod, fd, S_IRUSR | S_IWUSR) && snapshot_file_write(fd, header, list_state);
}

/* A snapshot that cannot be brought up to date is removed, so that the next process starts anew. */
static long replace_file(void *unused) {
    (void)unused;
    if (!awaited_modules_are_unpatched())
        return 0;
    char next_name[sizeof name + 8];
    format(next_name, sizeof next_name, "%s.next", name);
    uint64_t size = snapshot_file_size(list_state);
    int directory = open_folder();
    int fd = directory < 0 ? directory : open_next_file(directory, next_name);
    if (fd >= 0) {
        bool is_wanted = !another_has_saved(directory, size);
        bool is_written = is_wanted && has_room_for(size) && drop_the_rest() && write_file(fd);
        /* Some file systems write a file out at once if it is renamed over another. */
        if (is_wanted)
            SYSCALL(unlinkat, directory, name, 0);
        if (!is_written || SYSCALL(renameat2, directory, next_name, directory, name, 0))
            SYSCALL(unlinkat, directory, next_name, 0);
        SYSCALL(close, fd);
    }
    return directory < 0 ? directory : SYSCALL(close, directory);
}

static void save_with_lock(struct vm_thread *thread) {
    if (cache.generation != loaded_generation)
        loaded_blocks = 0;
    if (!is_worth_saving(cache_block_count() - loaded_blocks))
        return;
    awaited_modules_choose();
    if (!is_worth_saving(count_new_blocks()) || !tool_begin_snapshot())
        return;
    descriptors_provide(thread, (struct descriptor_need){.count = 2, .kept = -1}, replace_file,
                        NULL);
    tool_end_snapshot();
}

static bool is_memory_shared(void) {
    for (const struct vm_thread *thread = vm_threads; thread; thread = thread->next)
        if (thread->in_use && !thread->owns_process)
            return true;
    return false;
}

/* Any thread may take a signal, and so change the exit status. Ignoring SIGCHLD would reap. */
static void ignore_signals(void) {
    const struct isa_action ignore = {.handler = (uintptr_t)SIG_IGN};
    for (int number = 1; number < SIGNAL_LIMIT; number++)
        if (number != SIGCHLD && !(SIGNAL_BIT(number) & FAULT_SIGNALS))
            SYSCALL(rt_sigaction, number, &ignore, 0, sizeof ignore.mask);
}

/* The other threads have nothing more to do, and wait for the lock until they are killed. */
void snapshot_save_before_exit(struct vm_thread *thread) {
    if (!folder.largest_file)
        return;
    uint64_t unused;
    signals_block(thread, &unused);
    vm_lock(thread);
    if (is_memory_shared()) { /* another process goes on in it */
        vm_unlock();
        return;
    }
    if (!thread_is_alone())
        ignore_signals();
    cache_call_threads_back();
    save_with_lock(thread);
}

void snapshot_save_before_exec(struct vm_thread *thread) {
    if (!folder.largest_file || !thread->has_started || !thread->owns_process || !thread_is_alone())
        return;
    vm_lock(thread);
    save_with_lock(thread);
    folder.largest_file = 0;
    awaited_modules_stop();
    vm_unlock();
}
