/* exec fails with the kernel's own error for each kind of bad program, and /proc/self/exe is the
 * program under every spelling. */
#include "check.h"

#include <elf.h>
#include <limits.h>
#include <sys/stat.h>

extern const Elf64_Ehdr __ehdr_start;

static int error_of(const void *content, size_t size, mode_t mode) {
    unlink("candidate");
    int fd = open("candidate", O_WRONLY | O_CREAT, mode);
    CHECK(write(fd, content, size) == (ssize_t)size && close(fd) == 0);
    execl("./candidate", "candidate", NULL);
    return errno;
}

static int error_with_interpreter(const char *path) {
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[2];
        char interpreter[32];
    } file = {{.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
               .e_type = ET_DYN,
               .e_machine = __ehdr_start.e_machine,
               .e_phoff = sizeof file.header,
               .e_phentsize = sizeof *file.segments,
               .e_phnum = 2},
              {{.p_type = PT_INTERP, .p_offset = sizeof file - 32, .p_filesz = 32},
               {.p_type = PT_LOAD, .p_flags = PF_R, .p_filesz = sizeof file, .p_memsz = PAGE}},
              ""};
    snprintf(file.interpreter, sizeof file.interpreter, "%s", path);
    return error_of(&file, sizeof file, 0755);
}

int main(void) {
    char folder[] = "exec.XXXXXX", text[200], direct[PATH_MAX] = "", relative[PATH_MAX] = "";
    CHECK(mkdtemp(folder) && chdir(folder) == 0);
    memset(text, 'x', sizeof text);
    CHECK(error_of(text, sizeof text, 0644) == EACCES);
    CHECK(error_of(text, sizeof text, 0755) == ENOEXEC && rename("candidate", "text") == 0);
    CHECK(error_of("#!./candidate\n", 14, 0755) == ELOOP);
    CHECK(error_of("#!\n", 3, 0755) == ENOEXEC);
    CHECK(error_with_interpreter("missing") == ENOENT);
    CHECK(error_with_interpreter("text") == ELIBBAD);
    CHECK(error_with_interpreter("/") == EACCES);
    CHECK(unlink("candidate") == 0 && unlink("text") == 0 && chdir("..") == 0 && !rmdir(folder));

    int own = open("/proc/self", O_RDONLY | O_DIRECTORY);
    CHECK(readlink("/proc/self/exe", direct, sizeof direct - 1) > 0);
    CHECK(readlinkat(own, "exe", relative, sizeof relative - 1) > 0 && !strcmp(direct, relative));
    struct stat by_name, by_link;
    CHECK(chdir("/proc") == 0 && stat("self/exe", &by_link) == 0 && stat(direct, &by_name) == 0);
    CHECK(by_name.st_ino == by_link.st_ino);
    return 0;
}
