import { createContext, use, useState } from 'react';

/** What the reader has opened or closed. It lives above the rows, which are dropped when they scroll out of sight. */
export const Unfolded = createContext(new Map<string, boolean>());

export function useFold(id: string, byDefault: boolean): [isOpen: boolean, toggle: () => void] {
  const choices = use(Unfolded);
  const [choice, setChoice] = useState(choices.get(id));
  const isOpen = choice ?? byDefault;
  return [
    isOpen,
    () => {
      choices.set(id, !isOpen);
      setChoice(!isOpen);
    },
  ];
}
