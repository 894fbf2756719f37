import { defineConfig } from "@trigger.dev/sdk";

export default defineConfig({
  project: "proj_your_reference",
  dirs: ["./trigger"],
  maxDuration: 60,
});
