# Prints a translation unit made of these files. PostgreSQL's macros would break a C++ header that
# came after them, so the headers that any file includes before those go first.

FNR == 1 { early = 1; files = files "#include \"" FILENAME "\"\n" }
/pg\/postgres\.hpp|^(extern|namespace|#if)/ { early = 0 }
early && /^#include (<|".*\/)/ && !seen[$2]++
END { printf "%s", files }
