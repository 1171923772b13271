cmake_minimum_required(VERSION 3.18)
project(rankscope VERSION 0.2.0 LANGUAGES C
        DESCRIPTION "says what holds an MPI or NCCL job up, why, and what a fix would save")

set(RANKSCOPE_CUDA AUTO CACHE STRING "Record GPU work: AUTO, ON or OFF")
option(RANKSCOPE_TESTS "Build the tests and benchmarks" OFF)
option(RANKSCOPE_WERROR "Treat warnings as errors" OFF)
set(RANKSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw libelf zlib)

# Each of these reads or writes one format of other tools.
pkg_check_modules(YAJL QUIET IMPORTED_TARGET yajl>=2)
pkg_check_modules(SQLITE QUIET IMPORTED_TARGET sqlite3>=3.31)
pkg_check_modules(OTF2 QUIET IMPORTED_TARGET otf2>=3)

# Only its header is needed: the library is opened at run time.
include(CheckSymbolExists)
check_symbol_exists(UNW_TARGET libunwind.h HAS_LIBUNWIND)
if(NOT HAS_LIBUNWIND)
  message(STATUS "rankscope: built without libunwind, so native stacks have only their innermost function")
endif()

include(wrappers/abi/families.cmake)

# Only its headers are needed: MPI brings the library.
pkg_check_modules(PMIX QUIET pmix)
if(NOT PMIX_FOUND)
  message(STATUS "rankscope: built without PMIx, so one process writes each job's file")
endif()

# Only headers are needed: the driver and CUPTI are opened at run time.
set(WITH_CUDA OFF)
if(RANKSCOPE_CUDA)
  find_package(CUDAToolkit QUIET)
  find_path(CUPTI_INCLUDE_DIR cupti.h
            HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_LIBRARY_ROOT}/extras/CUPTI/include
                  ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include)
  if(CUDAToolkit_FOUND AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12 AND CUPTI_INCLUDE_DIR)
    set(WITH_CUDA ON)
  elseif(NOT RANKSCOPE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "RANKSCOPE_CUDA is on, but no CUDA 12 or later with CUPTI was found.")
  endif()
endif()
if(WITH_CUDA)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE
                             ${CUPTI_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS}
                             $<$<COMPILE_LANGUAGE:C>:${PROJECT_SOURCE_DIR}/src/cuda/stand_in>)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    set(WITH_COUNTERS ON)
  else()
    message(STATUS "rankscope: this CUPTI is too old for --metrics and --sample-metrics")
  endif()
  message(STATUS "rankscope: recording MPI and CUDA (toolkit ${CUDAToolkit_VERSION})")
else()
  message(STATUS "rankscope: built without CUDA, so librankscope_cuda.so and the GPU example are "
                 "left out. MPI is recorded, and any trace can be read.")
endif()

add_compile_options("$<$<COMPILE_LANGUAGE:C>:-Wall;-Wextra;-Wshadow;-Wstrict-prototypes>"
                    "$<$<COMPILE_LANGUAGE:C>:-Wmissing-prototypes;-Wformat=2>")
if(RANKSCOPE_WERROR)
  add_compile_options($<$<COMPILE_LANGUAGE:C>:-Werror>)
endif()
if(RANKSCOPE_SANITIZE)
  add_compile_options(-fsanitize=${RANKSCOPE_SANITIZE} -fno-sanitize-recover=undefined)
  add_link_options(-fsanitize=${RANKSCOPE_SANITIZE})
endif()
add_compile_definitions($<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)

# The build tree has the installed layout, so the parts find each other in both.
add_library(product_settings INTERFACE)
target_include_directories(product_settings INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
target_compile_definitions(product_settings INTERFACE RS_VERSION="${PROJECT_VERSION}")
target_compile_options(product_settings INTERFACE -fvisibility=hidden -ffunction-sections)
target_link_options(product_settings INTERFACE LINKER:--gc-sections,--as-needed,-z,now)
target_link_libraries(product_settings INTERFACE Threads::Threads ${CMAKE_DL_LIBS})
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Sets the variable to the C files of these folders, so that a new file needs no entry here.
function(sources_in variable)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# The store, the analysis and the command are built once for each family that has an HDF5.
set(WRITING_FAMILIES)
foreach(family ${MPI_FAMILIES})
  if(TARGET hdf5_${family})
    list(APPEND WRITING_FAMILIES ${family})
  endif()
endforeach()

# The linters need to see each file once.
function(lint_only_if_first family)
  if(NOT family STREQUAL MPI_FIRST)
    set_target_properties(${ARGN} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
endfunction()

add_subdirectory(src)
add_subdirectory(wrappers)
add_subdirectory(analysis)

if(WITH_CUDA AND NOT RANKSCOPE_SANITIZE)
  include(CheckLanguage)
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 75) # with PTX, which later GPUs compile when they load it
  endif()
  if(NOT CMAKE_CUDA_COMPILER AND CUDAToolkit_NVCC_EXECUTABLE AND NOT DEFINED ENV{CUDACXX})
    set(ENV{CUDACXX} ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    enable_language(CUDA)
  else()
    message(STATUS "rankscope: nvcc does not work here, so the GPU example is left out")
  endif()
endif()
add_subdirectory(jobs)

if(RANKSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
install(FILES LICENSE README.md DESTINATION share/doc/rankscope)
install(DIRECTORY docs DESTINATION share/doc/rankscope PATTERN *.1 EXCLUDE)
install(FILES docs/rankscope.1 DESTINATION share/man/man1)

set(CPACK_GENERATOR TGZ DEB)
set(CPACK_PACKAGE_DESCRIPTION "A profiler for unmodified jobs, on GPUs or without. It records all ranks on one
clock into one HDF5 file, and follows each wait back to a rank and to its kernel or function.")
set(CPACK_PACKAGE_CONTACT "The rankscope developers")
set(CPACK_PACKAGE_FILE_NAME rankscope-${PROJECT_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin | mpich, libunwind8")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "python3-h5py, python3-numpy")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "python3-matplotlib, python3-pandas")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
