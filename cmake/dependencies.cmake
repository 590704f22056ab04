# Static where the system has the archive, so that the binary can be copied to another machine.
function(gpuset_depend name header package)
  find_path(${name}_INCLUDE ${header})
  find_library(${name}_LIBRARY NAMES lib${name}.a ${name})
  if(NOT ${name}_INCLUDE OR NOT ${name}_LIBRARY)
    message(FATAL_ERROR "${name} is missing. Install ${package}, or run 'make setup'.")
  endif()
  add_library(${name} UNKNOWN IMPORTED)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION "${${name}_LIBRARY}"
                                           INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE}")
endfunction()

gpuset_depend(jansson jansson.h libjansson-dev)
gpuset_depend(utf8proc utf8proc.h libutf8proc-dev)
gpuset_depend(inih ini.h libinih-dev)
