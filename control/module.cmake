# Builds and installs the module for the server that PG_CONFIG names.

find_program(PG_CONFIG NAMES $ENV{PG_CONFIG} pg_config REQUIRED)
foreach(setting includedir includedir-server libdir pkglibdir sharedir cppflags)
  execute_process(COMMAND ${PG_CONFIG} --${setting} OUTPUT_VARIABLE pg_${setting}
    OUTPUT_STRIP_TRAILING_WHITESPACE)
endforeach()
if(NOT EXISTS "${pg_includedir-server}/postgres.h")
  message(FATAL_ERROR "${PG_CONFIG} finds no PostgreSQL server headers: install them, or set PG_CONFIG")
endif()
string(REGEX MATCHALL "-I[^ ]+" pg_dependency_includes "${pg_cppflags}")
list(TRANSFORM pg_dependency_includes REPLACE "^-I" "")

# Sort keys must come from the ICU that the server itself has loaded.
find_library(ICU_UC icuuc HINTS ${pg_libdir} REQUIRED)
find_library(ICU_I18N icui18n HINTS ${pg_libdir} REQUIRED)

file(GLOB folders CONFIGURE_DEPENDS src/*)
list(FILTER folders EXCLUDE REGEX "([.]cpp|/src/kafka)$")

function(add_module target)
  add_library(${target} MODULE)
  add_folders(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" VISIBILITY_INLINES_HIDDEN ON
    INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(${target} SYSTEM PRIVATE ${pg_includedir-server} ${pg_dependency_includes})
  target_compile_definitions(${target} PRIVATE _GNU_SOURCE PG_KEPT_VERSION="${PROJECT_VERSION}")
  target_compile_options(${target} PRIVATE -fwrapv -fno-strict-aliasing -fstack-protector-strong
    -fno-semantic-interposition -idirafter${PROJECT_SOURCE_DIR}/control/compat)
  install(TARGETS ${target} DESTINATION ${pg_pkglibdir})
endfunction()

add_module(pg_kept ${folders})
target_sources(pg_kept PRIVATE src/module.cpp)
target_link_options(pg_kept PRIVATE -Wl,-Bsymbolic)
target_link_libraries(pg_kept PRIVATE ${ICU_I18N} ${ICU_UC})

file(GLOB sql_parts CONFIGURE_DEPENDS control/parts/*.sql)
file(GLOB upgrade_scripts CONFIGURE_DEPENDS control/pg_kept--*--*.sql)
set(install_script ${PROJECT_BINARY_DIR}/pg_kept--${PROJECT_VERSION}.sql)
add_custom_command(OUTPUT ${install_script} DEPENDS ${sql_parts}
  COMMAND ${CMAKE_COMMAND} -E cat ${sql_parts} > ${install_script})
add_custom_target(install_script ALL DEPENDS ${install_script})

install(FILES control/pg_kept.control ${install_script} ${upgrade_scripts}
  DESTINATION ${pg_sharedir}/extension)

if(KEPT_KAFKA)
  find_path(RDKAFKA_HEADERS librdkafka/rdkafka.h)
  find_path(CURL_HEADERS curl/curl.h)
endif()
if(KEPT_KAFKA AND RDKAFKA_HEADERS AND CURL_HEADERS)
  add_module(pg_kept_kafka src/kafka)
  target_link_libraries(pg_kept_kafka PRIVATE rdkafka curl pthread)
  file(GLOB kafka_files CONFIGURE_DEPENDS control/kafka/pg_kept_kafka*)
  install(FILES ${kafka_files} DESTINATION ${pg_sharedir}/extension)
elseif(KEPT_KAFKA)
  message(NOTICE "pg_kept_kafka is not built: it needs the headers of librdkafka and libcurl")
endif()
