import { createRoot } from 'react-dom/client';
import { takeKeyFromLink } from './api/keys.js';
import { App } from './shell/app.js';
import './styles/index.css';

takeKeyFromLink();
addEventListener('hashchange', takeKeyFromLink);
createRoot(document.getElementById('root') as HTMLElement).render(<App />);
