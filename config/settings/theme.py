from config.settings.base import STATIC_URL

UNFOLD = {
    "SITE_TITLE": "Secondkey",
    "SITE_HEADER": "Secondkey",
    "SITE_SYMBOL": "key",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": f"{STATIC_URL}core/icon.svg"}],
    "STYLES": [f"{STATIC_URL}core/secondkey.css"],
    "SCRIPTS": [f"{STATIC_URL}core/secondkey.js", f"{STATIC_URL}core/pictures.js"],
    "SHOW_HISTORY": False,
    "SHOW_VIEW_ON_SITE": False,
    "SIDEBAR": {"navigation": "config.navigation.sidebar"},
    "ACCOUNT": {"navigation": "config.navigation.account"},
    "COLORS": {
        "primary": {
            "50": "#eff6ff",
            "100": "#dbeafe",
            "200": "#bfdbfe",
            "300": "#93c5fd",
            "400": "#60a5fa",
            "500": "#3b82f6",
            "600": "#2563eb",
            "700": "#1d4ed8",
            "800": "#1e40af",
            "900": "#1e3a8a",
            "950": "#172554",
        },
    },
}
