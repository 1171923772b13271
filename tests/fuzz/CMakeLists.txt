# Built here only so that they are compiled and linted; test_fuzzing.py links them with libFuzzer.
add_library(fuzz_entries OBJECT import.c spool.c)
target_link_libraries(fuzz_entries PRIVATE rs_store)
