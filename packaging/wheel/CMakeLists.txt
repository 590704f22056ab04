# Puts the release's library and command into the Python wheel, where pip would otherwise compile them.
cmake_minimum_required(VERSION 3.16)
project(gpuset_wheel NONE)
install(FILES "${STRIPPED}/libgpuset.so" DESTINATION gpuset RENAME libgpuset.so.1 COMPONENT python)
install(PROGRAMS "${STRIPPED}/gpuset" DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT python)
install(DIRECTORY "${LICENSES}/" DESTINATION gpuset/licenses COMPONENT python)
