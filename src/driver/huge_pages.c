#include "driver/huge_pages.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

/* Not dl_iterate_phdr: its lock stays taken in the child of a program with other threads. */
void advise_huge_pages(const void *function)
{
    Dl_info library;
    if (!dladdr(function, &library))
        return;
    char *base = library.dli_fbase;
    const ElfW(Ehdr) *header = library.dli_fbase;
    const ElfW(Phdr) *segments = (const void *)(base + header->e_phoff);
    size_t page = (size_t)sysconf(_SC_PAGESIZE), linked_at = 0;
    for (const ElfW(Phdr) *at = segments; at < segments + header->e_phnum; at++) {
        if (at->p_type != PT_LOAD)
            continue;
        if (at->p_offset == 0)
            linked_at = at->p_vaddr;
        size_t start = at->p_vaddr - linked_at, end = start + at->p_memsz;
        size_t zeroed = (start + at->p_filesz + page - 1) / page * page;
        if (end > zeroed)
            madvise(base + zeroed, end - zeroed, MADV_HUGEPAGE);
    }
}
