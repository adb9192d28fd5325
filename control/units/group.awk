# Groups C++ files into translation units, so that what they share is parsed and instantiated once.
# Prints a line for each unit, as in keys-1:src/keys/closure.cpp:src/keys/joins.cpp.
#
# A file must mean in its unit what it means alone. So it joins no unit that has a private name which
# it mentions, since that could clash, or silently hide or overload another. This reads formatted
# code: a private name is declared at the left margin, in an unnamed namespace or by `using`.

function declared_name(line) {
  if (line ~ /^[A-Z_]+\(|^using namespace kept;/) return ""
  if (line ~ /^using namespace /) return "any name"
  sub(/^template <[^>]*> */, "", line)
  sub(/^\[\[[a-z_]*\]\] */, "", line)
  sub(/( final| : | =| *[({;[]).*/, "", line)
  if (line !~ /^using / && line ~ /::[~A-Za-z0-9_]+$/) return ""
  return match(line, /[A-Za-z_][A-Za-z0-9_]*$/) ? substr(line, RSTART) : ""
}

function fits(unit, name) {
  for (name in mentioned) {
    if ((unit, name) in private_to && private_to[unit, name] != alias[name]) return 0
  }
  return 1
}

function place(path, number, unit, name) {
  split(file, path, "[/.]")
  mentioned["any name"] = 1
  for (number = 1; !fits(unit = path[2] "-" number); number++) continue
  if (!(unit in files)) units[++count] = unit
  files[unit] = files[unit] ":" file
  for (name in own) private_to[unit, name] = name in alias && alias[name] != "" ? alias[name] : file
  split("", own); split("", alias); split("", mentioned)
}

FNR == 1 { if (file != "") place(); file = FILENAME; unnamed = 0 }
/^namespace \{/ { unnamed = 1; next }
/^\}  \/\/ namespace$/ { unnamed = 0 }
{ sub(/\/\/.*/, ""); gsub(/"([^"\\]|\\.)*"/, "") }
/^(using|static) / || (unnamed && /^[A-Za-z[]/) {
  if ((name = declared_name($0)) != "") own[name] = mentioned[name] = 1
  if (/^using .*;/) alias[name] = $0
}
{
  gsub(/(\.|->|::)[A-Za-z_][A-Za-z0-9_]*/, "")
  for (rest = $0; match(rest, /[A-Za-z_][A-Za-z0-9_]*\(?/); rest = substr(rest, RSTART + RLENGTH)) {
    word = substr(rest, RSTART, RLENGTH)
    if (sub(/\($/, "", word) || word ~ /[A-Z]/) mentioned[word] = 1
  }
}
END { place(); for (i = 1; i <= count; i++) print units[i] files[units[i]] }
