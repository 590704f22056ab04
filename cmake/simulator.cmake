# gpuset-sim finds its libraries and machines in build/sim, or in lib/gpuset/sim when installed.
set(sim_installed lib/gpuset/sim)

add_library(sim_common STATIC sim/machine.c sim/machine_file.c sim/machine_values.c sim/contexts.c)
target_link_libraries(sim_common PUBLIC gpuset_core)

function(gpuset_sim_library target name folder exports)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PRIVATE sim_common)
  set(map "${PROJECT_SOURCE_DIR}/sim/exports/${exports}.map")
  target_link_options(${target} PRIVATE "-Wl,--version-script=${map},-Bsymbolic,-z,nodelete")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 LINK_DEPENDS "${map}"
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/sim/${folder}")
  install(TARGETS ${target} LIBRARY DESTINATION ${sim_installed}/${folder} NAMELINK_SKIP)
endfunction()

file(GLOB sim_nvml_sources CONFIGURE_DEPENDS sim/nvml_*.c)
file(GLOB sim_cuda_sources CONFIGURE_DEPENDS sim/cuda_*.c)
add_library(sim_nvml OBJECT ${sim_nvml_sources})
target_link_libraries(sim_nvml PRIVATE sim_common)
foreach(library current legacy minimal)
  gpuset_sim_library(sim_nvml_${library} nvidia-ml ${library} ${library} $<TARGET_OBJECTS:sim_nvml>)
endforeach()
gpuset_sim_library(sim_cuda cuda current cuda ${sim_cuda_sources})

add_executable(gpuset-sim sim/main.c sim/folder.c sim/capture.c sim/amd/capture.c sim/amd/kernel.c)
target_link_libraries(gpuset-sim PRIVATE sim_common)
add_executable(gpuset-sim-job sim/job.c sim/no_leak_check.c sim/amd/hip.c sim/amd/kernel.c)
target_link_libraries(gpuset-sim-job PRIVATE sim_common)
install(TARGETS gpuset-sim gpuset-sim-job)

file(GLOB sim_machines CONFIGURE_DEPENDS sim/machines/*.ini)
foreach(machine ${sim_machines})
  get_filename_component(name "${machine}" NAME)
  configure_file("${machine}" sim/machines/${name} COPYONLY)
endforeach()
install(FILES ${sim_machines} DESTINATION ${sim_installed}/machines)
