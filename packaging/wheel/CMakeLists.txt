# Puts the release's library into the Python wheel, where pip would otherwise compile one.
cmake_minimum_required(VERSION 3.16)
project(gpuset_wheel NONE)
install(FILES "${LIBRARY}" DESTINATION gpuset RENAME libgpuset.so.1 COMPONENT python)
install(FILES "${LICENSES}/inih.txt" "${LICENSES}/jansson.txt" "${LICENSES}/utf8proc.txt"
        DESTINATION gpuset/licenses COMPONENT python)
