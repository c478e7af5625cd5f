import { createRoot } from 'react-dom/client';
import { followOtherTabs, takeKeyFromLink } from './api/keys.js';
import { followSignIns } from './api/person.js';
import { ignoreSecondClicks } from './lib/double-clicks.js';
import { keepFocusNearby } from './lib/keep-focus.js';
import { App } from './shell/app.js';
import './styles/index.css';

takeKeyFromLink();
followOtherTabs();
followSignIns();
ignoreSecondClicks();
keepFocusNearby();
addEventListener('hashchange', takeKeyFromLink);
createRoot(document.getElementById('root') as HTMLElement).render(<App />);
