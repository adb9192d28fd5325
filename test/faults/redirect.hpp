// Changes what a running program calls.
#pragma once

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <span>
#include <string_view>

template <class Value>
void overwrite(const Value* place, Value value) {
  const long size = sysconf(_SC_PAGESIZE);
  if (mprotect(reinterpret_cast<void*>(reinterpret_cast<long>(place) / size * size), size,
               PROT_READ | PROT_WRITE) != 0)
    std::abort();
  *const_cast<Value*>(place) = value;
}

// Points an object's calls of a library function at another.
inline void redirect(const dl_phdr_info& object, std::string_view symbol, void* replacement) {
  ElfW(Xword) entries[DT_NUM] = {};
  for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (auto* entry = reinterpret_cast<ElfW(Dyn)*>(object.dlpi_addr + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag < DT_NUM) entries[entry->d_tag] = entry->d_un.d_val;
    }
  }
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(entries[DT_SYMTAB]);
  for (const auto& [table, bytes] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
    for (const ElfW(Rela) & call : std::span(reinterpret_cast<const ElfW(Rela)*>(entries[table]),
                                             entries[bytes] / sizeof(ElfW(Rela)))) {
      if (symbol ==
          reinterpret_cast<const char*>(entries[DT_STRTAB]) + symbols[ELF64_R_SYM(call.r_info)].st_name)
        overwrite(reinterpret_cast<void**>(object.dlpi_addr + call.r_offset), replacement);
    }
  }
}
