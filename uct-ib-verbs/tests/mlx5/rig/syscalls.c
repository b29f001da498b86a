/* Stands between libibverbs and the system for the device nodes, which become /dev/null. */
#include "rig.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
struct device devices[MAX_DEVICES];
struct context *contexts[MAX_FDS];

static int fail(int error)
{
    errno = error;
    return -1;
}

static struct context *context_of(int fd)
{
    return fd >= 0 && fd < MAX_FDS ? contexts[fd] : NULL;
}

static bool is_node(const char *path, unsigned *index)
{
    return sscanf(path, "/dev/infiniband/uverbs%u", index) == 1 && *index < MAX_DEVICES;
}

__attribute__((constructor)) static void read_devices(void)
{
    for (int index = 0; index < MAX_DEVICES; index++) {
        struct device *it = &devices[index];
        char path[4096];
        snprintf(path, sizeof path, "%s/class/infiniband_verbs/uverbs%d/port", getenv("SYSFS_PATH"), index);
        FILE *file = fopen(path, "re");
        if (!file)
            return;
        if (fscanf(file, "%u %u %u %u", &it->state, &it->link_layer, &it->width, &it->speed) != 4)
            MISUSE("%s is damaged", path);
        fclose(file);
    }
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    unsigned index;
    if (!is_node(path, &index))
        return syscall(SYS_openat, AT_FDCWD, path, flags, mode);

    int fd = syscall(SYS_openat, AT_FDCWD, "/dev/null", flags, 0);
    if (fd >= 0) {
        struct context *context = calloc(1, sizeof *context);
        context->device = &devices[index];
        open_events(&context->async, sizeof(struct ib_uverbs_async_event_desc));
        pthread_mutex_lock(&lock);
        contexts[fd] = context;
        pthread_mutex_unlock(&lock);
    }
    return fd;
}

int close(int fd)
{
    struct context *context = context_of(fd);
    if (context) {
        pthread_mutex_lock(&lock);
        contexts[fd] = NULL;
        syscall(SYS_close, context->async.writer);
        context->async.writer = -1;
        pthread_mutex_unlock(&lock);
    }
    return syscall(SYS_close, fd);
}

int stat(const char *path, struct stat *result)
{
    unsigned index;
    return fstatat(AT_FDCWD, is_node(path, &index) ? "/dev/null" : path, result, 0);
}

/* Without ioctls and RDMA netlink, libibverbs writes its commands and reads sysfs. */
int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return context_of(fd) ? fail(ENOTTY) : syscall(SYS_ioctl, fd, request, argument);
}

int socket(int family, int type, int protocol)
{
    bool is_rdma = family == AF_NETLINK && protocol == NETLINK_RDMA;
    return is_rdma ? fail(EPROTONOSUPPORT) : syscall(SYS_socket, family, type, protocol);
}

ssize_t write(int fd, const void *bytes, size_t length)
{
    struct context *context = context_of(fd);
    if (!context)
        return syscall(SYS_write, fd, bytes, length);
    pthread_mutex_lock(&lock);
    int error = run_command(context, bytes);
    pthread_mutex_unlock(&lock);
    return error ? fail(error) : (ssize_t)length;
}

/* The card's registers are plain memory. It watches the doorbell records instead. */
void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
    if (context_of(fd))
        protection |= PROT_READ, flags = MAP_PRIVATE | MAP_ANONYMOUS, fd = -1, offset = 0;
    return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}
