# Sets `result` to the translation units for the sources that match the given patterns.
function(translation_units result)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${ARGN})
  if(NOT KEPT_UNITS)
    set(${result} ${sources} PARENT_SCOPE)
    return()
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})
  execute_process(COMMAND awk -f control/units/group.awk ${sources} OUTPUT_VARIABLE groups
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  string(REGEX MATCHALL "[^\n]+" groups "${groups}")
  foreach(group ${groups})
    string(REPLACE ":" ";" files ${group})
    list(POP_FRONT files name)
    execute_process(COMMAND awk -f control/units/write.awk ${files} OUTPUT_VARIABLE text
      WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    file(GENERATE OUTPUT ${result}/${name}.cpp CONTENT "${text}")
    list(APPEND units ${PROJECT_BINARY_DIR}/${result}/${name}.cpp)
  endforeach()
  set_source_files_properties(${units} PROPERTIES
    COMPILE_OPTIONS "-iquote${PROJECT_SOURCE_DIR};$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage;-Wno-stringop-overread>")
  set(${result} ${units} PARENT_SCOPE)
endfunction()
