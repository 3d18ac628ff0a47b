"""JavaScript and TypeScript: npm, pnpm, yarn and bun; Node's test runner, Jest, Vitest and Mocha."""
