// Light or dark: the system's choice, unless this browser has been told the other.

const KEY = "traindock.theme";
const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

function apply() {
  document.documentElement.style.colorScheme = localStorage.getItem(KEY) ?? "";
}

export function switchTheme() {
  const next = (localStorage.getItem(KEY) ?? system()) === "dark" ? "light" : "dark";
  if (next === system()) localStorage.removeItem(KEY);
  else localStorage.setItem(KEY, next);
  apply();
}

apply();
addEventListener("storage", apply);
