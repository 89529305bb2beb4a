// A request as a shell command.

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curl(method, path, { json, file, open } = {}) {
  const url = new URL(".", location.href) + path;
  const implied = json ? "POST" : file ? "PUT" : "GET";
  return [
    `curl ${method === implied ? "" : `-X ${method} `}${quoted(url)}`,
    !open && '-H "Authorization: Bearer $(traindock token)"',
    json && `-d ${quoted(JSON.stringify(json, null, 2).replaceAll("\n", "\n  "))}`,
    file && `-T ${file}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
