// conda-forge's PostgreSQL was configured against a glibc that still had this header.
#pragma once

#include <locale.h>
