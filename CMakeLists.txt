cmake_minimum_required(VERSION 3.25)
project(lazuli LANGUAGES CXX)

option(LAZULI_TESTS "Offer the cpp_tests target, which needs GoogleTest" ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Release, RelWithDebInfo or Debug" FORCE)
endif()
# The hot loops are generated at run time, so -O3 would only lengthen the build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# `import torch` comes first and loads every library that we need, so the extension searches no path.
set(CMAKE_SKIP_RPATH ON)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
include(cmake/PyTorch.cmake)
include(cmake/Pjrt.cmake)
if(LAZULI_TESTS)
  include(cmake/GoogleTest.cmake)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# Keeps the build machine's folders out of __FILE__ and of debug information.
add_compile_options(-ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -ffile-prefix-map=${TORCH_ROOT}=torch)
include_directories(src)

# The object library lazuli_<name>, from the SOURCES patterns under src (by default, the folder of that name).
function(lazuli_library name)
  cmake_parse_arguments(arg "" "EXCEPT" "SOURCES;USES" ${ARGN})
  if(NOT arg_SOURCES)
    set(arg_SOURCES ${name}/*.cpp)
  endif()
  list(TRANSFORM arg_SOURCES PREPEND src/)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_SOURCES})
  if(arg_EXCEPT)
    list(FILTER sources EXCLUDE REGEX /src/${arg_EXCEPT})
  endif()
  if(sources)
    add_library(lazuli_${name} OBJECT ${sources})
    target_link_libraries(lazuli_${name} PRIVATE ${arg_USES})
  else()
    add_library(lazuli_${name} INTERFACE)
  endif()
endfunction()

lazuli_library(support)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REPLACE "version = " "LAZULI_VERSION=" version "${version}")
set_source_files_properties(src/support/disk_cache.cpp PROPERTIES COMPILE_DEFINITIONS "${version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pyproject.toml)
lazuli_library(ir)
lazuli_library(passes)
lazuli_library(lowering)
lazuli_library(backend)
lazuli_library(cpu USES pytorch)
lazuli_library(reference USES pytorch)
if(TARGET pjrt_header)
  lazuli_library(pjrt EXCEPT pjrt/no_client.cpp USES pjrt_header)
else()
  lazuli_library(pjrt EXCEPT pjrt/client/)
endif()
lazuli_library(discovery)
lazuli_library(trace)
lazuli_library(explain)
lazuli_library(device USES pytorch)
lazuli_library(distributed USES pytorch)
lazuli_library(jit SOURCES python/llvmlite_jit.cpp USES pytorch)
lazuli_library(python EXCEPT python/llvmlite_jit.cpp USES pytorch)

# All that registers nothing with PyTorch, and so may be in one process twice: in the extension and in the tests.
set(LAZULI_CORE lazuli_support lazuli_ir lazuli_passes lazuli_lowering lazuli_backend lazuli_cpu lazuli_reference
                lazuli_pjrt lazuli_trace lazuli_jit ${CMAKE_DL_LIBS})

Python_add_library(_XLAC MODULE WITH_SOABI)
target_link_libraries(_XLAC PRIVATE ${LAZULI_CORE} lazuli_discovery lazuli_explain lazuli_device lazuli_distributed
                                    lazuli_python pytorch)
if(NOT SKBUILD)
  set_target_properties(_XLAC PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/torch_xla)
endif()

# torch_xla/_compatibility.py reads this record before it loads the extension.
set(record $<TARGET_FILE_DIR:_XLAC>/_XLAC.torch-version)
add_custom_command(TARGET _XLAC POST_BUILD COMMAND ${CMAKE_COMMAND} -E echo ${TORCH_VERSION} > ${record} VERBATIM)
install(TARGETS _XLAC DESTINATION torch_xla)
install(FILES ${record} DESTINATION torch_xla)

# The C++ tests are a Python extension, because the compiler needs llvmlite and PyTorch in its process:
#   ninja -C build/dev cpp_tests && python tests/cpp/run.py [--gtest_filter=...]
if(LAZULI_TESTS)
  file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  if(NOT XLA_CPU_PLUGIN)
    list(FILTER test_sources EXCLUDE REGEX /tests/cpp/pjrt/)
  endif()
  file(GLOB pjrt_tests tests/cpp/pjrt/*.cpp)
  set_source_files_properties(${pjrt_tests} PROPERTIES COMPILE_DEFINITIONS XLA_CPU_PLUGIN="${XLA_CPU_PLUGIN}")
  Python_add_library(cpp_tests MODULE WITH_SOABI ${test_sources})
  set_target_properties(cpp_tests PROPERTIES EXCLUDE_FROM_ALL ON)
  target_include_directories(cpp_tests PRIVATE tests/cpp)
  # Unoptimised, GoogleTest's macros compile several times faster.
  target_compile_options(cpp_tests PRIVATE -O0)
  target_link_libraries(cpp_tests PRIVATE ${LAZULI_CORE} pytorch GTest::gmock GTest::gtest)
endif()
